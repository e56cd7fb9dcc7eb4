"""A built-in panel that predicts the cluster and the next page of a path."""

from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from workbench import plots
from workbench._utils.colors import assign_group_colors
from workbench.markov import check_markov_mixture
from workbench.panels.clusters import create_mixture_controls, fit_mixture
from workbench.panels.controls import MAX_BUTTONS, create_button, create_row
from workbench.panels.output import Output
from workbench.panels.panel import Panel
from workbench.sessions import Sessions


class NextPage(Panel):
    """The likely cluster and next page after a path.

    Parameters
    ----------
    model : MarkovMixture or Sessions
        Given sessions, the panel fits its own `.model`, and has the sliders of `Clusters`, such as `order`.
    **settings
        Initial values, such as `path`: a list of categories.
    """

    def __init__(self, model: Any, **settings: Any) -> None:
        path = widgets.TagsInput(allow_duplicates=True, tag_style="success", layout={"width": "100%"})
        path.placeholder = "Click categories above, or type one and press Enter"
        controls = {"path": path}
        if isinstance(model, Sessions):
            controls = create_mixture_controls() | controls
            popularity = pd.Series(model.count_views(), model.categories)
        else:
            check_markov_mixture(model)
            popularity = model.weights_ @ model.shares_

        def edit_path(kept_count: int | None, *added: str) -> None:
            path.value = [*path.value[:kept_count], *added]

        undo = create_button("Undo last click", partial(edit_path, -1), icon="undo")
        undo.button_style = "primary"
        restart = create_button("Start again", partial(edit_path, 0), icon="times")
        categories = popularity.nlargest(MAX_BUTTONS).index
        self.buttons = {name: create_button(name, partial(edit_path, None, name)) for name in categories}
        # The path is last, because its height changes and would move the buttons.
        rows = (
            create_row(undo, restart, widgets.Label("To type a step, click after the last one.")),
            create_row(*self.buttons.values()),
            path,
        )
        super().__init__("NextPage", partial(_plot_prediction, model), controls, settings, rows)

    @property
    def path(self) -> list[str]:
        """The categories entered so far."""
        return list(self.settings["path"])


def _plot_prediction(model: Any, path: list[str], **mixture: Any) -> Output:
    if mixture:
        model, _, scope = fit_mixture(model, **mixture)
    else:
        scope = f"K = {len(model.names_)}, order {model.order}"
    unknown = [step for step in path if step not in model.categories_]
    if unknown:
        raise ValueError(f"There is no category {unknown[0]!r}. Remove that step, or press Undo.")
    clusters = model.predict_cluster(path)
    pages = model.predict_next(path)
    figure = plots.next_page(clusters, pages, model.names_, model.source_, assign_group_colors(model.shares_))
    condition = f"After {' → '.join(path)}, if the visit goes on," if path else "Before the first click,"
    text = (
        f"{condition} the likeliest cluster is {model.names_[clusters.idxmax()]} ({clusters.max():.0%}) "
        f"and the likeliest next page is {pages.idxmax()} ({pages.max():.0%})."
    )
    return Output(figure, text, table=pages.rename_axis("next page"), scope=scope, model=model)
