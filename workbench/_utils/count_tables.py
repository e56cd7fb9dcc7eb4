"""Tables of users by topics: validation, conversion to sparse rows, and comparison with thresholds."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench._utils.formatting import has_default_index
from workbench._utils.tasks import map_blocks
from workbench._utils.validation import SampleWeight, check_category_count, check_sample_weight

MAX_DENSE_CELLS = 30_000_000
MIN_DENSITY = 0.05
CELLS_PER_BLOCK = 2**20
# Larger than the rounding error of a product, and smaller than any real difference between two shares.
ROUNDING_TOLERANCE = 1e-13
# Counts repeat. Ids are recognized by their distinct values among the first rows, if there are enough of
# those.
INSPECTED_ROWS = 100
MIN_INSPECTED_ROWS = 20
MIN_DISTINCT_SHARE = 0.4

_ENTITY = "user|visitor|customer|client|member|account|person|student|learner|respondent|session|cookie|row"
_CERTAIN_ID_NAME = re.compile(rf"(?i)(?:{_ENTITY})[ _.-]?(?:pseudo_)?(?:id|uuid|no|nr|number)|unnamed: 0")
_POSSIBLE_ID_NAME = re.compile(rf"(?i:(?:{_ENTITY})s?|(?:.*[\W_])?(?:uu|gu|u)?id|index|ip|)|.*[a-z](?:Id|ID)")


def is_id_name(name: object) -> bool:
    """Return whether a column with this name can hold ids. A topic can have such a name too, as "user"."""
    return bool(_CERTAIN_ID_NAME.fullmatch(str(name)) or _POSSIBLE_ID_NAME.fullmatch(str(name)))


def build_count_table(matrix: sparse.sparray, users: Any, topics: Any) -> pd.DataFrame:
    """Label an (n_users, n_topics) matrix. A very large and almost empty one gives a sparse DataFrame."""
    cell_count = matrix.shape[0] * matrix.shape[1]
    if cell_count > MAX_DENSE_CELLS and matrix.tocsr().nnz < MIN_DENSITY * cell_count:
        return pd.DataFrame.sparse.from_spmatrix(matrix, users, topics)
    return pd.DataFrame(matrix.toarray(), users, topics, copy=False)


def check_count_table(counts: Any, name: str = "counts", topics: Collection | None = ()) -> pd.DataFrame:
    """Return `counts` as a numeric DataFrame with id columns in its index. `map_count_blocks` checks values.

    It accepts pandas, Polars and Arrow tables, arrays and sparse matrices. `name` is the caller's parameter.
    `topics` are known not to be ids. With None, the rows are not users, so their values say nothing about
    ids.
    """
    if isinstance(counts, np.ndarray | list) and np.ndim(counts) == 2:
        counts = pd.DataFrame(counts, copy=False)
    elif sparse.issparse(counts):
        counts = build_count_table(counts, None, None)
    elif not isinstance(counts, pd.DataFrame) and hasattr(counts, "to_pandas"):
        counts = counts.to_pandas()
    if not isinstance(counts, pd.DataFrame):
        raise ValueError(f"{name} must be a DataFrame of counts; got {type(counts).__name__}.")
    if counts.columns.has_duplicates:
        duplicate = counts.columns[counts.columns.duplicated()][0]
        raise ValueError(f"{name} has two columns named {duplicate!r}. Sum them or rename one.")
    id_columns = [column for column in counts.columns if _is_id_column(counts, column, name, topics)]
    if id_columns:
        counts = counts.set_index(id_columns, append=not has_default_index(counts))
    if counts.empty:
        raise ValueError(f"{name} is empty. At least one row and one column of counts are required.")
    for column, dtype in counts.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(
                f"Column {column!r} of {name} holds {dtype}, not counts. "
                "Drop it, convert it or make it the index."
            )
    return counts


def _is_id_column(table: pd.DataFrame, column: Any, name: str, topics: Collection | None) -> bool:
    """Return whether both the name and the values show ids. Raise ValueError if the evidence is ambiguous."""
    is_own_table = table.index.name is not None and "source" in table.attrs
    if is_own_table or (topics is not None and column in topics):
        return False
    if not (column == table.columns[0] or is_id_name(column)):
        return False
    values = table[column]
    if _CERTAIN_ID_NAME.fullmatch(str(column)) or (values.dtype.kind == "O" and table.shape[1] > 1):
        if values.is_unique:
            return True
        raise ValueError(
            f"Column {column!r} of {name} holds ids or text, not counts, and some are repeated. "
            f"Sum their rows first, as in {name}.groupby({column!r}).sum()."
        )
    if topics is None or table.index.name is not None or len(table) == 1:
        return False
    head = values.iloc[:INSPECTED_ROWS]
    if is_id_name(column):
        if len(head) >= MIN_INSPECTED_ROWS and head.is_unique and values.is_unique:
            return True
        is_ambiguous = head.is_unique or head.nunique() > max(
            MIN_DISTINCT_SHARE * len(head), MIN_INSPECTED_ROWS
        )
    else:
        is_ambiguous = len(head) == INSPECTED_ROWS and values.dtype.kind in "iu" and head.is_unique
    if is_ambiguous:
        raise ValueError(
            f"Column {column!r} of {name} may hold ids or counts. If ids, use {name}.set_index({column!r}); "
            f"if counts, name the index, as in {name}.rename_axis('user')."
        )
    return False


def split_weights(counts: pd.DataFrame, sample_weight: SampleWeight) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the users of positive weight, without a weight column, and their weights."""
    if sample_weight is None:
        return counts, np.ones(len(counts))
    if isinstance(sample_weight, pd.Series):
        is_positional = has_default_index(sample_weight.to_frame()) and len(sample_weight) == len(counts)
        # The filter drops users, so a Series is matched by user.
        sample_weight = (sample_weight if is_positional else sample_weight.reindex(counts.index)).to_numpy()
    weights = check_sample_weight(sample_weight, len(counts), counts)
    if isinstance(sample_weight, str):
        counts = counts.drop(columns=sample_weight)
    return counts[weights > 0], weights[weights > 0]


def argsort_by_name(topics: pd.Index) -> np.ndarray:
    """Return the indices that sort `topics` by name, which makes results independent of column order."""
    return np.argsort([str(topic) for topic in topics], kind="stable")


def is_at_least(part: Any, whole: Any, share: float) -> Any:
    """Return `part / whole >= share`, where a value exactly on the threshold survives rounding."""
    return part >= whole * (share * (1 - ROUNDING_TOLERANCE))


def is_more_than(part: Any, whole: Any, share: float) -> Any:
    """Return `part / whole > share`, where a value exactly on the threshold fails despite rounding."""
    return part > whole * (share * (1 + ROUNDING_TOLERANCE))


def map_count_blocks[R](function: Callable[[Any], R], counts: pd.DataFrame) -> list[R]:
    """Validate each block of rows and apply `function` to it: an array, or sparse rows of a sparse table."""
    check_category_count(counts.shape[1])
    dtypes = set(counts.dtypes)
    is_numpy = all(isinstance(dtype, np.dtype) for dtype in dtypes)
    is_sparse = all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes)
    rows = sparse.csr_array(counts.sparse.to_coo(), dtype=float) if is_sparse else counts.iloc
    block_size = CELLS_PER_BLOCK // counts.shape[1]

    def process_block(task: tuple[int, Any]) -> R:
        start, block = task
        if is_numpy:
            block = block.to_numpy(np.result_type(*dtypes))
        elif not is_sparse:
            block = block.to_numpy(float, na_value=np.nan)
        kind = block.dtype.kind
        if kind in "if" and not (block.min() >= 0 and (kind == "i" or block.max() < np.inf)):
            block = block.toarray() if is_sparse else block
            row, column = np.argwhere(~np.isfinite(block) | (block < 0))[0]
            raise ValueError(
                f"counts cannot be negative, missing or infinite, but user {counts.index[start + row]} has "
                f"{block[row, column]} for {counts.columns[column]!r}. Correct it, or use counts.fillna(0) "
                "if a blank means no access."
            )
        return function(block)

    starts = range(0, len(counts), block_size)
    return map_blocks(process_block, [(start, rows[start : start + block_size]) for start in starts])


def convert_block_to_sparse(block: Any) -> sparse.csr_array:
    """Return a block as sparse float rows. A dense block is scanned in memory order."""
    if sparse.issparse(block):
        block.eliminate_zeros()
        return block
    is_column_major = block.strides[0] < block.strides[1]
    array = block.T if is_column_major else block
    flat_indices = np.flatnonzero(array != 0).astype(np.int32)
    offsets = np.searchsorted(flat_indices, np.arange(len(array) + 1, dtype=np.int32) * array.shape[1])
    major = np.repeat(np.arange(len(array), dtype=np.int32), np.diff(offsets))
    minor = flat_indices - major * array.shape[1]
    parts = array[major, minor].astype(float), minor, offsets.astype(np.int32)
    return (sparse.csc_array if is_column_major else sparse.csr_array)(parts, shape=block.shape).tocsr()


def convert_table_to_sparse(counts: pd.DataFrame, topics: pd.Index) -> sparse.csr_array:
    """Return the (n_users, n_topics) counts of `topics`, matched by name. A missing topic gives zeros."""
    columns = counts.columns.get_indexer(topics).astype(np.int32)
    present = np.flatnonzero(columns >= 0).astype(np.int32)
    selector = sparse.csr_array(
        (np.ones(len(present)), (columns[present], present)), (counts.shape[1], len(topics))
    )
    blocks = map_count_blocks(
        lambda block: (convert_block_to_sparse(block) @ selector).sorted_indices(), counts
    )
    return sparse.vstack(blocks, format="csr")
