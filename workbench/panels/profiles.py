"""Built-in panels for the second paper: the filter, fuzzy profiles and association rules."""

from typing import Any

import ipywidgets as widgets

import workbench as wb
from workbench import plots
from workbench._utils.colors import assign_group_colors
from workbench.panels.cache import call_cached, schedule_optional_task, schedule_task
from workbench.panels.controls import (
    create_index_slider,
    create_int_slider,
    create_option_slider,
    create_seed_slider,
    create_view_selector,
    enable_for_values,
    label_control,
)
from workbench.panels.data import create_panel, fit_cached, get_counts
from workbench.panels.labels import append_stability, format_stability, rename_groups
from workbench.panels.output import Output
from workbench.panels.panel import Panel
from workbench.user_filter import PAPER_ALPHAS

# The label, options, tooltip and number format of each of the filter's thresholds.
ALPHA_SLIDERS = {
    "alpha1": ("α1 accesses", range(1, 31), "Users with fewer accesses are dropped", "d"),
    "alpha2": (
        "α2 of a user",
        [percent / 100 for percent in range(31)],
        "A topic with a smaller share of a user's accesses moves to Other",
        ".0%",
    ),
    "alpha3": (
        "α3 of users",
        [0, 0.00005, 0.0005, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1],
        "A topic visited by no larger share of users is dropped",
        ".3%",
    ),
    "alpha5": (
        "α5 in Other",
        [percent / 100 for percent in range(0, 101, 5)],
        "Users with a larger share in Other are dropped as undecided",
        ".0%",
    ),
}
FUZZIFIERS = [1.001, 1.01, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5, 1.75, 2, 3]
SUPPORTS = [0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]
CONFIDENCES = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]
PAPER_SUPPORT = 0.001  # Below it, the rules between single topics are a draft of all rules.


def _create_alpha_controls() -> dict[str, Any]:
    return {
        name: create_option_slider(label, options, PAPER_ALPHAS[name], tooltip, number_format)
        for name, (label, options, tooltip, number_format) in ALPHA_SLIDERS.items()
    }


def _create_fcm_controls() -> dict[str, Any]:
    tooltip = "Near 1 a user has one profile; larger values spread the memberships"
    fuzzifier = create_option_slider("fuzziness, m", FUZZIFIERS, 1.15, tooltip)
    return {"m": fuzzifier, **_create_alpha_controls(), "seed": create_seed_slider()}


def _create_profile_controls(*views: str) -> dict[str, Any]:
    """Return the controls of one fit. The first view shows a single profile."""
    count = create_int_slider("profiles, C", 2, 40, 21, columns=2)
    profile = create_index_slider("profile", count)
    view = create_view_selector(views)
    enable_for_values(profile, view, views[0])
    return {"c": count, "profile": profile, **_create_fcm_controls(), "view": view}


def Filter(data: Any, **settings: Any) -> Panel:
    """What the four steps remove. `.kept` is the filter's result.

    Parameters
    ----------
    data : DataFrame of counts, Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: `alpha1`, `alpha2`, `alpha3`, `alpha5` and `view`.
    """
    controls = _create_alpha_controls() | {"view": create_view_selector(["Steps", "Figures 1 and 2"])}
    return create_panel("Filter", _plot_filter, data, controls, settings)


def _plot_filter(data: Any, view: str, **alphas: float) -> Output:
    kept = call_cached(wb.filter_users, get_counts(data), **alphas)
    totals = kept.ledger[["users left", "accesses left", "topics left"]]
    users, accesses, topics = (f"{left.iloc[-1]:,.0f} of {left.iloc[0]:,.0f}" for _, left in totals.items())
    text = f"The filter keeps {users} users, {accesses} accesses and {topics} topics."
    scope = "α1 = {alpha1}, α2 = {alpha2:.0%}, α3 = {alpha3:.3%}, α5 = {alpha5:.0%}".format(**alphas)
    if view == "Steps":
        return Output(plots.filter_steps(kept), text, table=kept.ledger, scope=scope, kept=kept)
    return Output(plots.topic_users(kept), text, table=kept.topics, scope=scope, kept=kept)


def Profiles(data: Any, **settings: Any) -> Panel:
    """The profiles, one by one and together. `.model` is the fit and `.kept` the filter's result.

    Parameters
    ----------
    data : DataFrame of counts, Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: as for `Filter`, and `c`, `m`, `profile` and `seed`.
    """
    controls = _create_profile_controls("One profile", "All profiles", "Heat map", "Fuzziness")
    return create_panel("Profiles", _plot_profiles, data, controls, settings)


def _fit_profiles(data: Any, c: int, m: float, seed: int, **alphas: float) -> tuple[Any, Any, str]:
    """Return the model, the filter's result and the scope."""
    kept = call_cached(wb.filter_users, get_counts(data), **alphas)
    model = fit_cached(wb.CosineFCM(c, m, random_state=seed), kept)
    return model, kept, f"C = {c} and m = {m:g} on {len(kept.counts):,} users"


def _plot_profiles(data: Any, profile: int, view: str, **fit_settings: Any) -> Output:
    model, kept, scope = _fit_profiles(data, **fit_settings)
    stability = schedule_optional_task(_compute_stability, model, kept)
    names, stability_text = append_stability(model.names_, stability)
    colors = assign_group_colors(model.prototypes_)
    table = rename_groups(model.prototypes_, names)
    text = f"J = {model.objective_:,.0f} and Xie-Beni = {model.xie_beni_:.3g}.{stability_text}"
    if view == "One profile":
        figure = plots.profile(model, profile, names, colors)
        text = f"Profile {profile} is nearest to {model.weights_[profile]:.1%} of the users. {text}"
    elif view == "All profiles":
        figure = plots.all_profiles(model, stability and format_stability(stability.table), colors)
    elif view == "Heat map":
        figure = plots.profile_heat_map(model, names, colors)
    else:
        table = call_cached(wb.CosineFCM.fuzziness, model, kept.counts)
        figure = plots.fuzziness(table)
    return Output(figure, text, table=table, scope=scope, model=model, kept=kept)


def _compute_stability(model: wb.CosineFCM, kept: Any) -> Any:
    """Takes the filter's result, whose cache key is known, so that its counts need not be hashed."""
    return wb.profile_stability(model, kept.counts, random_state=model.random_state)


def ChooseC(data: Any, **settings: Any) -> Panel:
    """Xie-Beni and stability by C. `.choice` is the sweep, and `.model` the chosen fit, or None.

    Parameters
    ----------
    data : DataFrame of counts, Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: the filter's alphas, `m`, `seed` and `span`, the smallest and the largest C.
    """
    span = label_control(widgets.IntRangeSlider(value=(16, 32), min=2, max=40), "profiles, C", columns=2)
    return create_panel(
        "ChooseC", _plot_profile_selection, data, {"span": span} | _create_fcm_controls(), settings
    )


def _plot_profile_selection(data: Any, span: tuple[int, int], m: float, seed: int, **alphas: float) -> Output:
    kept = call_cached(wb.filter_users, get_counts(data), **alphas)
    low, high = span
    choice = call_cached(wb.select_profiles, kept.counts, range(low, high + 1), m, random_state=seed)
    scope = f"C from {low} to {high} and m = {m:g} on {len(kept.counts):,} users"
    results = {"choice": choice, "model": choice.models.get(choice.best), "kept": kept}
    return Output(plots.xie_beni(choice), choice.verdict, table=choice.table, scope=scope, **results)


def Rules(data: Any, **settings: Any) -> Panel:
    """Rules from the unfiltered users, against profiles of the users that the filter keeps.

    `.model` is the fit, `.rules` the rules of the view, and `.agreement` their score.

    Parameters
    ----------
    data : DataFrame of counts, Sessions, OwnLog or DataPicker
        The data, or the panel that supplies them.
    **settings
        Initial values: as for `Profiles`, and `support` and `confidence`.
    """
    controls = _create_profile_controls("Table 1", "All rules", "Agreement") | {
        "support": create_option_slider(
            "support", SUPPORTS, PAPER_SUPPORT, "The minimum share of users", ".2%"
        ),
        "confidence": create_option_slider(
            "confidence", CONFIDENCES, 0.05, "How often a rule must hold", ".0%"
        ),
    }
    return create_panel("Rules", _plot_rules, data, controls, settings)


def _plot_rules(
    data: Any, support: float, confidence: float, profile: int, view: str, **fit_settings: Any
) -> Output:
    model, _, fit_scope = _fit_profiles(data, **fit_settings)
    counts = get_counts(data)
    rules = call_cached(wb.association_rules, counts, support, confidence, 2)
    agreement = call_cached(wb.validate_profiles, model, rules, random_state=model.random_state)
    if view == "Table 1":
        table = wb.profile_rules(model, rules, profile)
        figure = plots.profile_rules(table, model.names_[profile])
    elif view == "All rules":
        call = schedule_task if support < PAPER_SUPPORT else call_cached
        all_rules = call(wb.association_rules, counts, support, confidence)
        rules = rules if all_rules is None else all_rules
        table = rules[["antecedents", "consequents", "support", "confidence", "lift"]]
        figure = plots.rule_cloud(rules)
    else:
        table = agreement.table
        figure = plots.agreement(agreement)
    scope = (
        f"support {support:.2%} of all {len(counts):,} users, confidence {confidence:.0%}; "
        f"{fit_scope} after the filter"
    )
    return Output(
        figure, agreement.verdict, table, scope=scope, model=model, rules=rules, agreement=agreement
    )
