"""Every function of a count table accepts the same inputs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import workbench as wb

FUNCTIONS = {
    "filter_users": lambda counts: wb.filter_users(counts).counts,
    "fit": lambda counts: wb.CosineFCM(2).fit(counts).prototypes_,
    "predict": lambda counts: wb.CosineFCM.from_prototypes(pd.DataFrame({"a": [1, 0], "d": [0, 1]})).predict(
        counts
    ),
    "select_profiles": lambda counts: wb.select_profiles(counts, [2]).table["objective"],
    "frequent_itemsets": lambda counts: wb.frequent_itemsets(counts)["support"],
    "association_rules": lambda counts: wb.association_rules(counts)["lift"],
    "chi_square": lambda counts: wb.chi_square(counts).statistic,
    "correspondence": lambda counts: wb.correspondence(counts).columns,
}


@pytest.fixture(scope="module")
def counts(planted_counts):
    return planted_counts.loc[350:549, ["a", "d"]].reset_index(drop=True) + np.eye(200, 2, dtype=int)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_id_columns_and_polars_frames_give_same_results(counts, name):
    expected = np.asarray(FUNCTIONS[name](counts), float)
    ids = np.arange(len(counts)) + 1000
    tables = [
        pl.from_pandas(counts),
        counts.assign(visitor_id=ids),
        counts.assign(**{"User ID": ids.astype(float)}),
        counts.reset_index(names="Unnamed: 0"),
        pl.from_pandas(counts).insert_column(0, pl.Series("name", [f"v{number}" for number in ids])),
    ]
    for table in tables:
        np.testing.assert_allclose(np.asarray(FUNCTIONS[name](table), float), expected)


def test_id_column_labels_results(counts):
    table = counts.assign(userId=[f"v{index}" for index in counts.index])
    assert wb.CosineFCM(2).fit(table).predict(table).index[:2].tolist() == ["v0", "v1"]


@pytest.mark.parametrize("name", ["user", "id", "video", "paid", "index"])
def test_topic_with_name_of_id_stays_topic(counts, name):
    assert name in wb.CosineFCM(2).fit(counts.rename(columns={"a": name})).prototypes_


def test_small_tables_keep_topics_with_names_of_ids(counts):
    table = pd.DataFrame({"home": [30, 10, 5], "index": [5, 20, 9], "shop": [1, 2, 40]})
    assert wb.chi_square(table).df == 4
    assert wb.CosineFCM.from_prototypes(table).prototypes_.shape == (3, 3)
    renamed = counts.rename(columns={"a": "account"})
    model = wb.CosineFCM(2).fit(renamed.reset_index())
    assert model.predict(renamed.iloc[[0, -1]]).tolist() == model.predict(renamed).iloc[[0, -1]].tolist()
    sessions = wb.Sessions.from_lists([["user_id", "a"], ["a"]])
    assert len(wb.frequent_itemsets(sessions.counts())) == 3


def test_ambiguous_id_columns_raise_value_error(counts):
    with pytest.raises(ValueError, match=r"repeated.*groupby\('visitor_id'\)"):
        wb.filter_users(counts.assign(visitor_id=counts.index // 2))
    for table in counts.assign(user=counts.index // 2), counts[:5].assign(user=range(5)):
        with pytest.raises(ValueError, match="may hold ids or counts"):
            wb.filter_users(table)
    table = counts.reset_index(names="badge")
    with pytest.raises(ValueError, match=r"set_index\('badge'\)"):
        wb.filter_users(table)
    assert "badge" in wb.filter_users(table.rename_axis("user")).counts
