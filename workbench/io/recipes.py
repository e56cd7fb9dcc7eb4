"""The readers' `like` option: new sessions are built as a fitted model's were."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.sessions import OTHER, Sessions, make_coverage_error


def get_recipe(model: Any) -> dict[str, Any]:
    """Return a fitted model's categories and the options with which its data were read; {} for None."""
    if model is None:
        return {}
    if not hasattr(model, "weights_"):
        raise ValueError(f"like must be a fitted model, as from load_model; got {type(model).__name__}.")
    categories = getattr(model, "categories_", None) or [*model.prototypes_.columns, *model.ignored_topics_]
    return {"categories": list(categories)} | (getattr(model, "recipe_", None) or {})


def apply_model_categories(model: Any, sessions: Sessions) -> Sessions:
    """Apply `Sessions.limited_to` with a model's categories, and keep the ledger. None changes nothing."""
    recipe = get_recipe(model)
    if not recipe:
        return sessions
    if sessions.recipe is None:  # The goals of a sequence file are categories.
        sessions = sessions.with_goals(
            [goal for goal in recipe.get("goals", []) if goal[1] in sessions.categories]
        )
    limited = sessions.limited_to(recipe["categories"])
    is_known = np.array([name in recipe["categories"] and name != OTHER for name in sessions.categories])
    unknown_share = 1 - is_known[sessions.codes].mean()
    # The model's own rules may have left many views to "other". A quarter of all views more is an error.
    if unknown_share > max(0.5, recipe.get(OTHER, 1) + 0.25):
        raise make_coverage_error(unknown_share, recipe["categories"])
    ledger = sessions.ledger
    dropped_count = sessions.n_views - limited.n_views
    if ledger is not None and dropped_count:
        ledger = ledger.copy()
        ledger.iloc[0] -= dropped_count
        ledger.loc["outside the model's categories"] = dropped_count
    return replace(
        limited,
        ledger=ledger,
        unmatched=sessions.unmatched,
        settings=sessions.settings,
        missing=sessions.missing,
    )
