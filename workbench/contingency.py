"""Table 1, its χ² test and its correspondence analysis (Pallis et al., sections 2.3 and 2.4)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc
lazy import prince

from workbench._utils.count_tables import check_count_table
from workbench._utils.display import get_source, render_summary, set_source
from workbench._utils.validation import SampleWeight
from workbench.sessions import Sessions

if TYPE_CHECKING:
    from workbench.markov import MarkovMixture

MIN_EIGENVALUE = 1e-14  # Rows with equal profiles leave axes that hold only rounding error.


def contingency_table(
    model: MarkovMixture, sessions: Sessions, sample_weight: SampleWeight = None
) -> pd.DataFrame:
    """Build the paper's Table 1: O_ij is cluster i's equilibrium share of category j times its sessions.

    Parameters
    ----------
    model : MarkovMixture
        The fitted clusters.
    sessions : Sessions
        The sessions to count. An unobserved or ignored category gets a column of zeros.
    sample_weight : array of shape (n_sessions,) or str, optional
        As for `MarkovMixture.fit`.
    """
    if not hasattr(type(model), "equilibrium_"):
        raise ValueError(f"model must be a fitted MarkovMixture; got {type(model).__name__}.")
    labels = model.predict(sessions).to_numpy()
    sizes = np.bincount(labels - 1, sessions.get_weights(sample_weight), len(model.weights_))
    return set_source(scale_equilibria(model, sizes, model._count_views(sessions)), sessions.source)


def scale_equilibria(model: MarkovMixture, sizes: np.ndarray, view_counts: np.ndarray) -> pd.DataFrame:
    """Return O_ij, from the (K,) sessions of each cluster and the (V,) views of each category."""
    equilibria = model.equilibrium_.to_numpy() * (view_counts > 0)
    equilibria /= np.maximum(equilibria.sum(axis=1, keepdims=True), 1e-300)
    return model.label_by_category(equilibria * sizes[:, None])


@dataclass(frozen=True)
class ChiSquare:
    """Pearson's test of homogeneity. Empty rows and columns add no degrees of freedom."""

    table: pd.DataFrame = field(repr=False)
    residuals: pd.DataFrame = field(repr=False)  # (observed - expected) / sqrt(expected)
    statistic: float
    df: int
    cramers_v: float  # 0 for proportional rows, 1 for disjoint ones
    nominal_p_value: float


def chi_square(table: pd.DataFrame) -> ChiSquare:
    """Test whether the rows of a table have the same distribution (section 2.3).

    Parameters
    ----------
    table : DataFrame
        Counts, such as the result of `contingency_table`.
    """
    table = _check_contingency_table(table)
    observed = table.to_numpy(float)
    row_sums = observed.sum(axis=1)
    column_sums = observed.sum(axis=0)

    # χ² = Σ_i Σ_j (O_ij - Y_i X_j / S)² / (Y_i X_j / S), with (K - 1)(V - 1) degrees of freedom
    expected = np.outer(row_sums, column_sums) / observed.sum()
    residuals = (observed - expected) / np.sqrt(np.maximum(expected, 1e-300))
    statistic = float(np.sum(residuals**2))
    row_df, column_df = (int(np.count_nonzero(sums)) - 1 for sums in (row_sums, column_sums))
    df = row_df * column_df

    residual_table = pd.DataFrame(residuals, table.index, table.columns)
    if not df:
        return ChiSquare(table, residual_table, statistic=0, df=0, cramers_v=0, nominal_p_value=1)
    cramers_v = float(np.sqrt(statistic / observed.sum() / min(row_df, column_df)))
    return ChiSquare(table, residual_table, statistic, df, cramers_v, float(chdtrc(df, statistic)))


@dataclass(frozen=True)
class Correspondence:
    """A correspondence analysis. `rows` and `columns` are principal coordinates, on axes numbered from 1.

    A table with R rows and C columns has at most min(R, C) - 1 axes. Empty rows and columns are omitted. The
    column that contributes most to an axis has a positive coordinate on it.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame
    eigenvalues: pd.Series
    row_masses: pd.Series = field(repr=False)
    column_masses: pd.Series = field(repr=False)
    source: str

    @property
    def inertia(self) -> pd.Series:
        """Each axis's share of the total inertia, which is χ² / S."""
        return self.eigenvalues / self.eigenvalues.sum()

    @property
    def row_contributions(self) -> pd.DataFrame:
        """Each row's share of each axis's inertia."""
        return (self.rows**2).mul(self.row_masses, axis=0) / self.eigenvalues

    @property
    def column_contributions(self) -> pd.DataFrame:
        """Each column's share of each axis's inertia."""
        return (self.columns**2).mul(self.column_masses, axis=0) / self.eigenvalues

    @property
    def row_cos2(self) -> pd.DataFrame:
        """Each axis's share of each row's squared distance from the centroid."""
        return _compute_cos2(self.rows)

    @property
    def column_cos2(self) -> pd.DataFrame:
        """Each axis's share of each column's squared distance from the centroid."""
        return _compute_cos2(self.columns)

    def points(self, axes: Sequence[int] = (1, 2)) -> pd.DataFrame:
        """Return the mass, coordinates, contributions and cos² of every row and column.

        Parameters
        ----------
        axes : list of int
            The axes to report. An axis that does not exist gives zeros.
        """
        sides = {
            "row": (self.row_masses, self.rows, self.row_contributions, self.row_cos2),
            "column": (self.column_masses, self.columns, self.column_contributions, self.column_cos2),
        }
        tables = {}
        for side, (masses, *measures) in sides.items():
            named_measures = zip(("axis", "contribution", "cos²"), measures, strict=True)
            columns = {
                f"{name} {axis}": values.get(axis, 0.0) for name, values in named_measures for axis in axes
            }
            tables[side] = pd.DataFrame({"mass": masses} | columns)
        return set_source(pd.concat(tables, names=["side", "point"]), self.source)

    def project_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the coordinates of supplementary rows.

        Parameters
        ----------
        table : DataFrame
            Counts with the same columns as the analyzed table.
        """
        return _project_profiles(table, self.columns / np.sqrt(self.eigenvalues))

    def project_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the coordinates of supplementary columns.

        Parameters
        ----------
        table : DataFrame
            Counts with the same rows as the analyzed table.
        """
        return _project_profiles(table.T, self.rows / np.sqrt(self.eigenvalues))

    def _repr_html_(self) -> str:
        table = pd.DataFrame({"eigenvalue": self.eigenvalues, "share of inertia": self.inertia})
        return render_summary(f"A correspondence map with {len(table)} axes.", self.source, table)


def correspondence(table: pd.DataFrame) -> Correspondence:
    """Map the rows and columns of a table so that distances are χ² distances (section 2.4), with prince.

    Parameters
    ----------
    table : DataFrame
        Counts, such as the result of `contingency_table`.
    """
    table = _check_contingency_table(table)
    values = table.to_numpy(float)
    table = table.loc[values.any(axis=1), values.any(axis=0)]  # prince cannot place an empty row or column.
    unlabeled = pd.DataFrame(table.to_numpy(float))
    with np.errstate(divide="ignore"):  # SciPy warns if a single row leaves no axis.
        analysis = prince.CA(n_components=min(table.shape), engine="scipy").fit(unlabeled)

    axis_count = int(np.sum(analysis.eigenvalues_ > MIN_EIGENVALUE))
    axes = pd.RangeIndex(1, axis_count + 1, name="axis")
    rows = analysis.row_coordinates(unlabeled).to_numpy()[:, :axis_count]
    columns = analysis.column_coordinates(unlabeled).to_numpy()[:, :axis_count]
    main_columns = analysis.column_contributions_.to_numpy()[:, :axis_count].round(12).argmax(axis=0)
    signs = np.sign(columns[main_columns, np.arange(axis_count)])  # An SVD's signs are arbitrary.
    return Correspondence(
        pd.DataFrame(rows * signs, table.index, axes),
        pd.DataFrame(columns * signs, table.columns, axes),
        pd.Series(analysis.eigenvalues_[:axis_count], axes, name="eigenvalue"),
        analysis.row_masses_.set_axis(table.index),
        analysis.col_masses_.set_axis(table.columns),
        get_source(table),
    )


def _check_contingency_table(table: pd.DataFrame) -> pd.DataFrame:
    table = check_count_table(table, "table", topics=None)
    values = table.to_numpy(float)
    if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise ValueError("table must hold counts: none negative or missing, and not all 0.")
    return table


def _compute_cos2(coordinates: pd.DataFrame) -> pd.DataFrame:
    return (coordinates**2).div((coordinates**2).sum(axis=1), axis=0).fillna(0)


def _project_profiles(table: pd.DataFrame, standard_coordinates: pd.DataFrame) -> pd.DataFrame:
    table = table[standard_coordinates.index]
    return table.div(table.sum(axis=1), axis=0) @ standard_coordinates
