"""Figures of the user filter and of fuzzy profiles."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench._utils.colors import BLUE, GREEN, LIGHT_GRAY, ORANGE, ColorMap, get_group_color
from workbench._utils.display import get_source
from workbench._utils.validation import check_integer
from workbench.fcm import CosineFCM
from workbench.inference.profile_selection import ProfileChoice
from workbench.plots import charts, style
from workbench.plots.style import HIDDEN_AXIS, build_axis, build_figure, escape_label, escape_labels
from workbench.user_filter import FilteredUsers

STEP_LABELS = {
    "start": "before the filter",
    "occasional users": "1 · occasional users (α1)",
    "occasional accesses": "2 · occasional accesses (α2)",
    "rare topics": "3 · rare topics (α3)",
    "focused users": "4 · focused users",
    "undecided users": "4 · undecided users (α5)",
}


def filter_steps(filtered_users: FilteredUsers) -> go.Figure:
    """Plot the numbers of users and accesses that each filter step retains and removes.

    Parameters
    ----------
    filtered_users : FilteredUsers
        The result of `filter_users`.

    Returns
    -------
    Figure
    """
    table = filtered_users.ledger
    traces = []
    axes = []
    for axis_id, unit, domain in ("x", "users", [0, 0.47]), ("x2", "accesses", [0.53, 1]):
        retained = table[f"{unit} left"]
        removed = table[f"{unit} removed"]
        total = retained.iloc[0]
        annotations = [
            f" {count:,.0f} (−{loss / total:.1%})" if loss else f" {count:,.0f}"
            for count, loss in zip(retained, removed, strict=True)
        ]
        traces += [
            charts.build_bar_trace(retained, BLUE, xaxis=axis_id),
            charts.build_bar_trace(
                removed, ORANGE, xaxis=axis_id, hovertemplate="%{x:,.0f} removed<extra></extra>"
            ),
            charts.build_text_trace(retained + removed, np.arange(len(table)), annotations, xaxis=axis_id),
        ]
        axes.append(build_axis(f"{unit} left", domain=domain, range=[0, 1.8 * total], anchor="y"))
    traces[0]["name"] = "left"
    traces[1]["name"] = "removed by this step"
    return charts.build_bar_chart(
        traces,
        [STEP_LABELS[step] for step in table.index],
        "What each step of the filter removes",
        filtered_users.source,
        axes[0],
        row_height=43,
        xaxis2=axes[1],
        barmode="stack",
    )


def topic_users(filtered_users: FilteredUsers) -> go.Figure:
    """Plot each topic's number of users before and after the filter.

    Parameters
    ----------
    filtered_users : FilteredUsers
        The result of `filter_users`. At most the 40 largest topics are shown.

    Returns
    -------
    Figure
    """
    topics = filtered_users.topics.nlargest(charts.MAX_CATEGORIES, "before")
    tooltip = "%{x}: %{y:,} users<extra></extra>"
    return build_figure(
        [
            charts.build_column_trace(
                topics.before, LIGHT_GRAY, name="before (the paper's Figure 1)", hovertemplate=tooltip
            ),
            charts.build_column_trace(topics.after, BLUE, name="after (Figure 2)", hovertemplate=tooltip),
        ],
        "Users by topic, before and after the filter"
        + style.format_truncation(topics, filtered_users.topics, "topics"),
        filtered_users.source,
        510,
        xaxis=style.build_category_axis(
            escape_labels(topics.index, 32), reverse=False, tickangle=-60, tickfont={"size": 11}
        ),
        yaxis=build_axis("users", tickformat=",d"),
    )


def xie_beni(choice: ProfileChoice) -> go.Figure:
    """Plot the Xie-Beni index and the stability by C, and mark the selected C.

    Parameters
    ----------
    choice : ProfileChoice
        The result of `select_profiles`.

    Returns
    -------
    Figure
    """
    table = choice.table
    criterion = "first distinctive minimum" if choice.distinct else "no distinctive minimum; lowest"
    return charts.build_selection_chart(
        [
            charts.build_line_trace(
                table.xie_beni.mask(table.merged),
                BLUE,
                name="Xie-Beni, of fits whose profiles have not merged",
            ),
            charts.build_line_trace(table.stability, GREEN, name="mean stability (right)", yaxis="y2"),
        ],
        "Xie-Beni index and stability by the number of profiles",
        choice.source,
        "profiles, C",
        build_axis("Xie-Beni index (lower is better)", rangemode="tozero"),
        references=[(choice.best, f"{criterion}: C = {choice.best}", ORANGE)] if choice.best else [],
        yaxis2=build_axis(
            "stability (higher is better)",
            range=[0, 1.2],
            overlaying="y",
            side="right",
            tickvals=[0, 0.25, 0.5, 0.75, 1],
            showgrid=False,
        ),
    )


def profile(
    model: CosineFCM, number: int, names: pd.Series | None = None, colours: ColorMap = None
) -> go.Figure:
    """Plot the ten largest topic weights of one profile.

    Parameters
    ----------
    model : CosineFCM
        A fitted model.
    number : int
        The profile number, from 1.
    names : Series, optional
        Profile names by number. The default is `model.names_`.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    check_integer("The profile number", number, maximum=len(model.names_))
    name = (model.names_ if names is None else names)[number]
    return charts.build_series_chart(
        model.prototypes_.loc[number].nlargest(10),
        f"Profile {escape_label(name, 130)}, as in the paper's Figure 3",
        model.source_,
        "weight of the topic (the profile has length 1)",
        ".2f",
        get_group_color(number, colours),
    )


def all_profiles(model: CosineFCM, notes: pd.Series | None = None, colours: ColorMap = None) -> go.Figure:
    """Plot the five largest topic weights of every profile, in a grid of three columns.

    Parameters
    ----------
    model : CosineFCM
        A fitted model.
    notes : Series, optional
        Plotly markup by profile number, appended to each heading.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    # All grid cells share one pair of axes. A cell is 3.6 units wide and 7 text lines high.
    font = {"size": 11}
    traces = []
    labels = []
    for index, (number, prototype) in enumerate(model.prototypes_.iterrows()):
        row, column = divmod(index, 3)
        weights = prototype.nlargest(5)
        x = 3.6 * column + 2.2
        heading_y = 7 * row
        bar_ys = [heading_y + line for line, _ in enumerate(weights, 1)]
        color = get_group_color(number, colours)
        text = weights.map("{:.2f}".format)
        traces.append(charts.build_bar_trace(weights, color, y=bar_ys, base=x, text=text, textfont=font))
        heading = f"<b>{number}</b> · {model.weights_[number]:.1%} of users"
        labels.append(
            (x - 1.7, heading_y, heading if notes is None else f"{heading} {notes[number]}", "middle right")
        )
        for y, topic in zip(bar_ys, escape_labels(weights.index, 26), strict=True):
            labels.append((x - 0.05, y, topic, "middle left"))
    return build_figure(
        [*traces, charts.build_text_trace(*zip(*labels, strict=True), textfont=font)],
        "Every profile as in the paper's Figure 3: the weights of its five leading topics",
        model.source_,
        212 + 112 * row,
        barmode="overlay",
        margin={"l": 10, "r": 10, "b": 10},
        xaxis={**HIDDEN_AXIS, "range": [0, 10.8]},
        yaxis={**HIDDEN_AXIS, "range": [heading_y + 6, -1]},
    )


def profile_heat_map(model: CosineFCM, names: pd.Series | None = None, colours: ColorMap = None) -> go.Figure:
    """Plot the topic weights of all profiles as a heat map.

    Parameters
    ----------
    model : CosineFCM
        A fitted model.
    names : Series, optional
        Profile names by number. The default is `model.names_`.
    colours : dict, optional
        Hexadecimal colors by group number. By default the number determines the color.

    Returns
    -------
    Figure
    """
    return charts.build_heat_map(
        model.prototypes_.rename_axis(index=None, columns=None),
        "All profiles",
        "weight of the topic",
        ".1f",
        style.format_group_labels(model.names_ if names is None else names, colours),
        min_labeled_value=0.1,
        source=model.source_,
    )


def fuzziness(table: pd.DataFrame) -> go.Figure:
    """Plot a histogram of each user's largest membership.

    Parameters
    ----------
    table : DataFrame
        The result of `CosineFCM.fuzziness`.

    Returns
    -------
    Figure
    """
    widths = 0.96 * (table.high - table.low)
    return build_figure(
        [charts.build_column_trace(table.share, BLUE, x=table.low, width=widths, offset=0, hoverinfo="y")],
        "How fuzzy the memberships are",
        get_source(table),
        xaxis=build_axis("a user's largest membership (1 means one profile only)", range=[0, 1]),
        yaxis=build_axis("share of users", tickformat=".1~%"),
    )
