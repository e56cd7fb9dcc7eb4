"""Web usage mining: Markov clusters of visits, fuzzy profiles of users, and the checks on both.

The main path::

    sessions = wb.read_sessions("access.log")
    wb.find_segments(sessions)    # groups of visits
    wb.find_profiles(sessions)    # groups of visitors
    wb.findings(sessions)         # where to look first
    wb.report(sessions)           # all of it, as one page

Plots and panels are imported separately: `from workbench import panels, plots`.
"""

lazy from workbench import datasets
lazy from workbench.analytics.compare import compare
lazy from workbench.analytics.endings import endings
lazy from workbench.analytics.findings import findings
lazy from workbench.analytics.flow import flow
lazy from workbench.analytics.funnel import funnel, usual_steps
lazy from workbench.analytics.goals import goal_chances, removal_costs
lazy from workbench.analytics.next_page import score_next_page
lazy from workbench.analytics.outliers import least_likely
lazy from workbench.analytics.pages import top_pages
lazy from workbench.analytics.reporting import report
lazy from workbench.analytics.segments import find_segments
lazy from workbench.analytics.summary import describe_clusters, describe_sessions
lazy from workbench.analytics.timeline import timeline
lazy from workbench.analytics.visitors import find_profiles
lazy from workbench.contingency import chi_square, contingency_table, correspondence
lazy from workbench.datasets.shop_log import example_log
lazy from workbench.experiments import (
    choice_of_k,
    compare_methods,
    compare_samples,
    distance_rank,
    false_alarms,
    measure_findings,
    replicate_clusters,
    replicate_profiles,
)
lazy from workbench.export import (
    load_model,
    new_folder,
    save_figure,
    save_model,
    save_table,
    session_labels,
    visitor_profiles,
)
lazy from workbench.export.sequences import write_sequences
lazy from workbench.fcm import CosineFCM
lazy from workbench.hidden_markov import HiddenMarkovMixture
lazy from workbench.inference.cluster_selection import select_clusters, select_order
lazy from workbench.inference.cluster_validation import validate_clusters
lazy from workbench.inference.covariates import estimate_covariate_effects
lazy from workbench.inference.ellipses import map_uncertainty
lazy from workbench.inference.homogeneity_test import one_taste_p_value
lazy from workbench.inference.profile_selection import select_profiles
lazy from workbench.inference.profile_validation import validate_profiles
lazy from workbench.inference.sensitivity import sensitivity
lazy from workbench.inference.stability import cluster_stability, profile_stability
lazy from workbench.io import (
    Log,
    gaps,
    parse_rules,
    read_counts,
    read_log,
    read_sequences,
    read_sessions,
    sessionize,
)
lazy from workbench.markov import MarkovMixture
lazy from workbench.rules import association_rules, frequent_itemsets, profile_rules
lazy from workbench.sessions import Sessions
lazy from workbench.user_filter import filter_users

__all__ = [  # noqa: RUF022
    # Read
    "read_sessions", "read_log", "sessionize", "read_sequences", "read_counts", "example_log", "datasets",
    "Sessions", "Log", "parse_rules", "gaps",
    # Ask
    "report", "findings", "find_segments", "find_profiles", "funnel", "usual_steps", "compare", "flow",
    "timeline", "top_pages", "goal_chances", "removal_costs",
    # Cluster visits
    "MarkovMixture", "select_clusters", "select_order", "validate_clusters", "cluster_stability",
    "describe_sessions", "describe_clusters", "endings", "least_likely", "score_next_page",
    "contingency_table", "chi_square", "correspondence", "map_uncertainty",
    # Model people
    "HiddenMarkovMixture", "estimate_covariate_effects",
    # Profile visitors
    "filter_users", "CosineFCM", "select_profiles", "one_taste_p_value", "profile_stability", "sensitivity",
    "frequent_itemsets", "association_rules", "profile_rules", "validate_profiles",
    # Save
    "save_model", "load_model", "session_labels", "visitor_profiles", "save_table", "save_figure",
    "write_sequences", "new_folder",
    # Put the papers to the test
    "replicate_clusters", "replicate_profiles", "measure_findings", "distance_rank", "choice_of_k",
    "false_alarms", "compare_samples", "compare_methods",
]  # fmt: skip


def __dir__() -> list[str]:
    """`wb.<Tab>` offers these names, and not the subpackages."""
    return __all__
