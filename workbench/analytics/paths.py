"""The most frequent complete paths in each cluster."""

import numpy as np
import pandas as pd

from workbench._numerics.sparse_rows import find_unique_rows, hash_sequences
from workbench._utils.display import set_source
from workbench._utils.groups import count_distinct_visitors
from workbench.sessions import Sessions

MAX_SHOWN_STEPS = 8


def find_typical_paths(sessions: Sessions, labels: np.ndarray, path_count: int) -> pd.DataFrame:
    """Return, per `cluster`, the paths with the most `visitors`, with their `sessions` and `share`.

    A path runs from the first view to the last. Consecutive views of one category are one step.
    """
    is_new_step = np.append(True, sessions.codes[1:] != sessions.codes[:-1])
    is_new_step[sessions.starts] = True
    step_counts = np.add.reduceat(is_new_step, sessions.starts, dtype=int)
    paths = Sessions(sessions.codes[is_new_step], step_counts, sessions.categories)
    hashes = hash_sequences(paths.codes, paths.lengths, len(paths.categories)) + labels.astype(np.uint64)
    representatives, path_indices = find_unique_rows(hashes)

    columns = {
        "cluster": labels[representatives],
        "visitors": count_distinct_visitors(path_indices, sessions.visitors()[0], len(representatives)),
        "sessions": np.bincount(path_indices, sessions._weights),
    }
    table = pd.DataFrame(columns).sort_values(list(columns), ascending=[True, False, False])
    table = table.groupby("cluster").head(path_count)
    shown_paths = [
        " → ".join(path if len(path) <= MAX_SHOWN_STEPS else [*path[:MAX_SHOWN_STEPS], "…"])
        for path in paths[representatives[table.index]].to_lists()
    ]
    table.insert(1, "path", shown_paths)
    table["share"] = table["sessions"] / np.bincount(labels, sessions._weights)[table["cluster"]]
    return set_source(table.reset_index(drop=True), sessions.source)
