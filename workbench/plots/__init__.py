"""Pure functions from results to plotly figures. Every title names its data set."""

lazy from workbench._utils.colors import assign_group_colors
lazy from workbench.analytics.flow_diagram import flow_key, flow_svg
lazy from workbench.plots.clusters import cluster_shares, first_steps, next_page
lazy from workbench.plots.diagnostics import (
    bic,
    contingency,
    convergence,
    held_out,
    null_distribution,
    stability,
)
lazy from workbench.plots.effects import plot_covariate_effects
lazy from workbench.plots.experiments import choice_of_k, false_alarms, replication, sensitivity
lazy from workbench.plots.flow_graph import flow
lazy from workbench.plots.goals import comparison_map, differences, funnel, goal_chances, timeline, top_pages
lazy from workbench.plots.maps import correspondence_map
lazy from workbench.plots.profiles import (
    all_profiles,
    filter_steps,
    fuzziness,
    profile,
    profile_heat_map,
    topic_users,
    xie_beni,
)
lazy from workbench.plots.rules import agreement, profile_rules, rule_cloud
lazy from workbench.plots.segments import agreement_by_k, typical_paths
lazy from workbench.plots.sequences import plot_sequence_index, plot_state_distribution
lazy from workbench.plots.sessions import category_views, gaps, ledger, session_lengths, transitions

__all__ = [
    "agreement",
    "agreement_by_k",
    "all_profiles",
    "assign_group_colors",
    "bic",
    "category_views",
    "choice_of_k",
    "cluster_shares",
    "comparison_map",
    "contingency",
    "convergence",
    "correspondence_map",
    "differences",
    "false_alarms",
    "filter_steps",
    "first_steps",
    "flow",
    "flow_key",
    "flow_svg",
    "funnel",
    "fuzziness",
    "gaps",
    "goal_chances",
    "held_out",
    "ledger",
    "next_page",
    "null_distribution",
    "plot_covariate_effects",
    "plot_sequence_index",
    "plot_state_distribution",
    "profile",
    "profile_heat_map",
    "profile_rules",
    "replication",
    "rule_cloud",
    "sensitivity",
    "session_lengths",
    "stability",
    "timeline",
    "top_pages",
    "topic_users",
    "transitions",
    "typical_paths",
    "xie_beni",
]
