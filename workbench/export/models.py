"""Fitted models as versioned JSON. A file holds parameters and category names, and no visitor's data."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench._numerics.contexts import MAX_ORDER, BackoffLevel, ChainTable
from workbench._numerics.mixture import SequenceMixture
from workbench._utils.display import set_source
from workbench._utils.files import AnyPath, write_atomically
from workbench._utils.groups import name_groups
from workbench._utils.validation import check_distributions, check_integer, check_number
from workbench.fcm import CosineFCM
from workbench.hidden_markov import HiddenMarkovMixture
from workbench.markov import MarkovMixture

FORMAT = "webusage-workbench model"
VERSION = 3  # It adds hidden Markov mixtures to version 2, and settings such as `unit` and a model as `init`.
FIT_ATTRIBUTES = [
    *"n_iter_ converged_ history_ objective_ xie_beni_ n_users_ merged_ unclear_ recipe_".split(),
    *"weighted_ restart_scores_ n_best_restarts_ _total_views".split(),
]

Model = MarkovMixture | HiddenMarkovMixture | CosineFCM


def save_model(model: Model, path: AnyPath, *, overwrite: bool = False) -> Path:
    """Write a fitted model as JSON, and return the path. The loaded model gives the same scores and labels.

    Parameters
    ----------
    model : MarkovMixture, HiddenMarkovMixture or CosineFCM
        A fitted model.
    path : str or Path
        The file to write.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.
    """
    if not isinstance(model, Model) or not hasattr(model, "weights_"):
        raise ValueError(
            "model must be a fitted MarkovMixture, HiddenMarkovMixture or CosineFCM. Call fit first."
        )
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_text(json.dumps(model, default=_serialize), "utf-8")
    return Path(path).expanduser()


def load_model(path: AnyPath) -> Model:
    """Read a model that `save_model` wrote in any release. No code in the file is executed.

    Parameters
    ----------
    path : str or Path
        The JSON file.
    """
    try:
        return _deserialize(json.loads(Path(path).expanduser().read_bytes()))
    except (
        LookupError,
        TypeError,
        AttributeError,
        UnicodeError,
        RecursionError,
        json.JSONDecodeError,
    ) as error:
        raise ValueError(f"{path} is not a complete model file as save_model writes it.") from error
    except (OSError, ValueError, OverflowError) as error:
        raise ValueError(f"{path} cannot be read as a model: {error}") from error


def _serialize(value: Any) -> Any:
    """Return the JSON value of a model or an array."""
    if not isinstance(value, Model):
        return np.asarray(value).tolist()
    attributes = vars(value)
    settings = value.get_params(deep=False)
    if isinstance(settings.get("init"), pd.DataFrame):  # It is stored without its column names.
        settings["init"] = value.init[value.prototypes_.columns]
    kind = next(name for name, codec in CODECS.items() if isinstance(value, codec.model_type))
    return {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "source": value.source_,
        "settings": settings,
        # JSON has no NaN, which is the Xie-Beni index of a single profile.
        "fit": {
            name: attributes[name] for name in FIT_ATTRIBUTES if pd.isna(attributes.get(name)) is not True
        },
        "names": value.names_,
    } | CODECS[kind].serialize(value)


def _deserialize(document: dict[str, Any]) -> Model:
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r:.80}, not {FORMAT!r}.")
    if document["version"] > VERSION:
        raise ValueError(f"its version is {document['version']}. Upgrade the workbench to read it.")
    if document["version"] == 1:
        document = _migrate_version_1(document)
    settings = document["settings"]
    if isinstance(settings.get("init"), dict):
        settings["init"] = _deserialize(settings["init"])
    model = CODECS[document["kind"]].deserialize(document)
    model.set_params(**settings)
    model.names_ = pd.Series(list(map(str, document["names"])), model.names_.index, name="name")
    for name in document["fit"].keys() & FIT_ATTRIBUTES:
        setattr(model, name, document["fit"][name])
    return model


def _migrate_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has first-order chains without a content term, and names groups by their largest shares."""
    parameters = document["parameters"]
    if document["kind"] == "markov":
        shares = pd.DataFrame(parameters["shares"], columns=parameters["categories"])
        chains = {"order": 1, "content_weight": 0, "content": parameters["initial"], "levels": []}
        document |= {"lengths": parameters.pop("lengths"), "sizes": None, "chains": chains}
    else:
        shares = pd.DataFrame(parameters["prototypes"], columns=parameters["topics"])
        shares = shares.sort_index(axis=1, key=lambda topics: topics.map(str))
        document["fit"]["merged_"] = document["fit"].get("xie_beni_", 0) > 100
    return document | {"names": name_groups(shares.set_axis(shares.index + 1))}


def _serialize_clusters(model: SequenceMixture, *parameter_names: str) -> dict[str, Any]:
    names = "weights", "categories", "initial", "transitions", "shares", *parameter_names
    return {
        "parameters": {name: getattr(model, f"{name}_") for name in names},
        "lengths": model.lengths_.reset_index(),
        "sizes": model.sizes_,
    }


def _deserialize_clusters(model_type: Any, document: dict[str, Any]) -> Any:
    model = model_type.from_parameters(**document["parameters"], source=str(document["source"]))
    model.lengths_ = pd.Series(dict(document["lengths"]), dtype=int)
    if document["sizes"] is not None:
        model.sizes_ = pd.Series(document["sizes"], model.clusters_, int, "sessions")
    return model


def _serialize_mixture(model: MarkovMixture) -> dict[str, Any]:
    chains = model.chains_
    return _serialize_clusters(model, "leaving") | {
        "chains": {
            "order": chains.layout.order,
            "content_weight": chains.layout.content_weight,
            "ignored_codes": chains.layout.ignored_codes,
            "content": chains.first_order[:, -1, :-1],
            "levels": [
                {"strength": level.strength, "cells": level.cells, "counts": level.counts}
                for level in chains.levels
            ],
        },
    }


def _deserialize_mixture(document: dict[str, Any]) -> MarkovMixture:
    model = _deserialize_clusters(MarkovMixture, document)
    stored = document["chains"]
    max_code = len(model.categories_) - 1
    layout = replace(
        model.chains_.layout,
        order=check_integer("order", stored["order"], maximum=MAX_ORDER),
        content_weight=check_number("content_weight", stored["content_weight"], 0),
        ignored_codes=tuple(
            check_integer("A code", code, 0, max_code) for code in stored.get("ignored_codes", [])
        ),
    )
    levels = []
    for order, level in enumerate(stored["levels"], 2):
        cells = np.array(level["cells"], np.int64)
        counts = np.array(level["counts"], float)
        has_valid_shape = counts.shape == (len(cells), len(model.weights_))
        if not (has_valid_shape and (counts >= 0).all() and (np.diff(cells) > 0).all()):
            raise ValueError(f"its counts of order {order} are corrupt.")
        levels.append(
            BackoffLevel(order, layout.base, check_number("strength", level["strength"], 0), cells, counts)
        )
    first_order = model.chains_.first_order
    first_order[:, -1, :-1] = check_distributions("content", stored["content"], model.initial_.shape)
    model._set_parameters(model.weights_, ChainTable(layout, first_order, tuple(levels)), model.categories_)
    if "history_" in document["fit"]:
        model._is_penalized = bool(document["settings"]["prior_strength"] or layout.content_weight)
    return model


def _serialize_profiles(model: CosineFCM) -> dict[str, Any]:
    parameters = {
        "weights": model.weights_,
        "topics": model.prototypes_.columns,
        "prototypes": model.prototypes_,
    }
    return {"parameters": parameters | {"m": model.m, "ignored_topics": model.ignored_topics_}}


def _deserialize_profiles(document: dict[str, Any]) -> CosineFCM:
    parameters = document["parameters"]
    prototypes = pd.DataFrame(parameters.pop("prototypes"), columns=parameters.pop("topics")).rename_axis(
        "profile"
    )
    model = CosineFCM.from_prototypes(set_source(prototypes, str(document["source"])), **parameters)
    model.xie_beni_ = np.nan
    return model


class Codec(NamedTuple):
    model_type: type
    serialize: Callable[[Any], dict[str, Any]]
    deserialize: Callable[[dict[str, Any]], Any]


CODECS = {
    "markov": Codec(MarkovMixture, _serialize_mixture, _deserialize_mixture),
    "hidden_markov": Codec(
        HiddenMarkovMixture,
        lambda model: _serialize_clusters(model, "emissions"),
        partial(_deserialize_clusters, HiddenMarkovMixture),
    ),
    "profiles": Codec(CosineFCM, _serialize_profiles, _deserialize_profiles),
}
