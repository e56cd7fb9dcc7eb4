import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests import planted

TABLE = pd.DataFrame([[30, 5, 2, 9], [4, 25, 6, 1], [3, 8, 40, 7]], columns=list("abcd"))


def test_correspondence_matches_factominer(reference):
    expected = reference("ca_factominer")
    table = pd.DataFrame(expected["table"], expected["rows"], expected["columns"])
    ca = wb.correspondence(table)
    rows, columns = ca.rows.iloc[:, :3], ca.columns.iloc[:, :3]
    signs = np.sign((rows * np.array(expected["row_coordinates"])).sum())
    for actual, name in [
        (ca.eigenvalues, "eigenvalues"),
        (rows * signs, "row_coordinates"),
        (columns * signs, "column_coordinates"),
        (100 * ca.row_contributions.iloc[:, :3], "row_contributions_percent"),
        (ca.row_cos2.iloc[:, :3], "row_cos2"),
    ]:
        np.testing.assert_allclose(actual, expected[name], rtol=0, atol=1e-9)
    assert wb.chi_square(table).statistic == pytest.approx(expected["chi2"], rel=1e-9)


def test_coordinates_give_chi_square_distances():
    ca = wb.correspondence(TABLE)
    profiles, masses = TABLE.div(TABLE.sum(axis=1), axis=0), TABLE.sum() / TABLE.sum().sum()
    distance = ((profiles.loc[0] - profiles.loc[2]) ** 2 / masses).sum()
    assert ((ca.rows.loc[0] - ca.rows.loc[2]) ** 2).sum() == pytest.approx(distance)
    np.testing.assert_allclose(ca.project_rows(TABLE[list("dcba")]), ca.rows)
    np.testing.assert_allclose(ca.project_columns(TABLE), ca.columns)


def test_axis_signs_are_independent_of_order():
    ca = wb.correspondence(TABLE)
    np.testing.assert_allclose(wb.correspondence(TABLE.iloc[::-1, ::-1]).columns[::-1], ca.columns)


@pytest.mark.parametrize(("rows", "n_axes"), [([0], 0), ([0, 1], 1), ([0, 0], 0), ([0, 1, 1], 1)])
def test_axis_count_equals_rank(rows, n_axes):
    ca = wb.correspondence(TABLE.iloc[rows].reset_index(drop=True))
    assert ca.rows.shape == (len(rows), n_axes)
    assert np.isfinite(ca.points().to_numpy()).all()


def test_empty_rows_and_columns_are_omitted():
    padded = TABLE.assign(e=0).reindex(range(4), fill_value=0)
    padded.attrs["source"] = "simulated table"
    ca = wb.correspondence(padded)
    pd.testing.assert_frame_equal(ca.columns, wb.correspondence(TABLE).columns)
    assert ca.source == "simulated table"


@pytest.mark.parametrize("table", [-TABLE, TABLE * np.nan, TABLE * 0])
def test_invalid_table_raises_value_error(table):
    for analyze in wb.correspondence, wb.chi_square:
        with pytest.raises(ValueError, match="must hold counts"):
            analyze(table)


def test_correspondence_matches_direct_svd():
    table = np.random.default_rng(0).poisson(20, (6, 9))
    shares = table / table.sum()
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    left, singular_values, _ = np.linalg.svd((shares - expected) / np.sqrt(expected), full_matrices=False)
    rows = (left * singular_values / np.sqrt(shares.sum(axis=1, keepdims=True)))[:, :5]
    ca = wb.correspondence(pd.DataFrame(table))
    np.testing.assert_allclose(ca.rows, rows * np.sign(rows[0] * ca.rows.to_numpy()[0]))
    main_columns = ca.column_contributions.idxmax()
    assert all(ca.columns.loc[column, axis] > 0 for axis, column in main_columns.items())


def test_unobserved_categories_add_no_degrees_of_freedom_or_points():
    lists = planted.make_mixture().sample(300, 8).to_lists()
    sessions = wb.Sessions.from_lists(lists, [*planted.PAGES, "unobserved"])
    table = wb.contingency_table(wb.MarkovMixture(3).fit(sessions), sessions)
    assert table.to_numpy().sum() == pytest.approx(300)
    assert wb.chi_square(table).df == 2 * 5
    assert wb.correspondence(table).columns.index.tolist() == planted.PAGES
