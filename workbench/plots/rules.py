"""Figures of association rules and of their agreement with the profiles."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, GRAY, LIGHT_GRAY
from workbench._utils.display import get_source
from workbench._utils.formatting import format_label
from workbench.inference.profile_validation import Agreement
from workbench.plots import charts, style
from workbench.plots.style import SHARE_TICKS, build_axis, build_figure, escape_label

MAX_BARS = 20
MAX_POINTS = 1_000
NO_RULES_MESSAGE = "No rule reaches these thresholds. Lower the support or the confidence."


def profile_rules(table: pd.DataFrame, name: str) -> go.Figure:
    """Plot the confidence of the rules whose antecedent is a profile's prevalent topic.

    Parameters
    ----------
    table : DataFrame
        The result of `wb.profile_rules`. At most its first 20 rules are shown.
    name : str
        The profile's name, for the title.

    Returns
    -------
    Figure
    """
    title = f"Rules for profile {escape_label(name, 130)}; blue topics are in the profile"
    source = get_source(table)
    if table.empty:
        return style.build_message_figure(NO_RULES_MESSAGE, title, source)
    shown = table.head(MAX_BARS)
    title += style.format_truncation(shown, table, "rules", "most confident")
    labels = [
        style.wrap_label(f"{rule.antecedent} → {rule.consequent} (lift {rule.lift:.1f})", 56)
        for rule in shown.itertuples()
    ]
    colors = np.where(shown.significant, BLUE, LIGHT_GRAY)
    return charts.build_series_chart(shown.confidence, title, source, "confidence", ".1%", colors, labels)


def rule_cloud(rules: pd.DataFrame) -> go.Figure:
    """Plot confidence against support, colored by lift.

    Parameters
    ----------
    rules : DataFrame
        The result of `association_rules`. At most the 1,000 rules with the highest support are shown.

    Returns
    -------
    Figure
    """
    source = get_source(rules)
    if rules.empty:
        return style.build_message_figure(NO_RULES_MESSAGE, "Association rules", source)
    shown = rules.nlargest(MAX_POINTS, "support")
    trace = charts.build_scatter_trace(
        shown.support,
        shown.confidence,
        text=[
            f"{escape_label(format_label(rule.antecedents), 60)} → "
            f"{escape_label(format_label(rule.consequents), 60)} (lift {rule.lift:.2f})"
            for rule in shown.itertuples()
        ],
        hovertemplate="%{text}<br>support %{x:.2%}, confidence %{y:.1%}<extra></extra>",
        marker={
            "color": np.log2(shown.lift),
            "colorscale": charts.DIVERGING_COLORSCALE,
            "cmin": -3,
            "cmax": 3,
            "size": 7,
            "line": {"color": GRAY, "width": 0.5},
            "colorbar": {
                "title": {"text": "lift"},
                "thickness": 12,
                "tickvals": [-2, -1, 0, 1, 2, 3],
                "ticktext": ["¼", "½", "1", "2", "4", "8"],
            },
        },
    )
    truncation = style.format_truncation(shown, rules, "rules", "best supported")
    return build_figure(
        [trace],
        f"Association rules{truncation}; hover over one to read it",
        source,
        460,
        xaxis=build_axis(
            "support (share of all users, logarithmic)", type="log", dtick="D2", tickformat=".2~%"
        ),
        yaxis=build_axis("confidence", tickformat=".0%", rangemode="tozero"),
    )


def agreement(result: Agreement) -> go.Figure:
    """Plot the agreement between profiles and rules against its permutation distribution.

    Parameters
    ----------
    result : Agreement
        The result of `validate_profiles`.

    Returns
    -------
    Figure
    """
    x_title = "share of the profiles' topic pairs that a rule with lift above 1 confirms"
    return charts.build_null_histogram(
        result.null,
        f"{len(result.null)} shuffles of the topics among the profiles",
        {"start": -0.01, "size": 0.02},
        "Agreement of profiles and rules, against chance",
        result.source,
        build_axis(x_title, range=[-0.02, 1.02], **SHARE_TICKS),
        "shuffles",
        [
            (result.chance, f"chance: {result.chance:.0%}", GRAY),
            (result.score, f"these profiles: {result.score:.0%}", BLUE),
        ],
    )
