import csv

import pandas as pd
import plotly.graph_objects as go
import polars as pl
import pytest

import workbench as wb
from tests import browser, planted
from workbench import plots
from workbench.export.bundle import read_metadata, save_bundle


def test_saved_labels_join_to_input_events(tmp_path):
    ids = ["007", "-ab_1", "+4912", "é"]
    events = pd.DataFrame({"user": ids * 4, "page": list("aabbabbaaabbaabc")})
    events["time"] = pd.date_range("2024-03-01", periods=16, freq="min")
    sessions = wb.sessionize(wb.read_log(events))
    counts = sessions.counts()
    labels = wb.session_labels(wb.MarkovMixture(2).fit(sessions), sessions)
    for table in labels, wb.visitor_profiles(wb.CosineFCM(2).fit(counts), counts):
        saved = pd.read_csv(wb.save_table(table, tmp_path / "t.csv"), dtype={"visitor": str})
        assert len(events.merge(saved, left_on="user", right_on="visitor")) == 16
        assert saved.iloc[:, -2:].sum(axis=1).tolist() == pytest.approx([1] * 4)
        assert pd.read_parquet(wb.save_table(table, tmp_path / "t.parquet"))["visitor"].tolist() == ids
    assert labels["start"].tolist() == events["time"][:4].dt.tz_localize("UTC").tolist()


def test_session_labels_keeps_attribute_named_like_a_result():
    sessions = wb.read_sequences(pd.DataFrame({"id": [1, 2], "name": ["Ann", "Bo"], "T1": "a", "T2": "b"}))
    labels = wb.session_labels(wb.MarkovMixture(1).fit(sessions), sessions)
    assert labels["name (details)"].tolist() == ["Ann", "Bo"]
    assert labels["name"].nunique() == 1


def test_csv_escapes_formulas_in_cells_index_and_header(tmp_path):
    table = pd.DataFrame(
        {"=head()": [-1.5, 2], "page": ["@SUM(A1)", " +1+1"], "set": [frozenset({"=x"}), None]},
        ["=cmd()", "-2+3"],
    ).assign(visitor=["=cmd()", "-1|calc"], kind=pd.Categorical(["=a", "b"]))
    with wb.save_table(table, tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["index", "'=head()", "page", "set", "visitor", "kind"],
            ["'=cmd()", "-1.5", "'@SUM(A1)", "'=x", "'=cmd()", "'=a"],
            ["'-2+3", "2.0", "' +1+1", "", "'-1|calc", "b"],
        ]


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_save_figure_writes_svg(tmp_path):
    model = planted.make_mixture()
    svg = wb.save_figure(plots.cluster_shares(model.shares_, model.names_), tmp_path / "f.svg").read_text(
        "utf-8"
    )
    assert svg.startswith("<svg") and model.names_[1] in svg


@pytest.mark.parametrize("suffix", [".csv", ".tex"])
def test_save_table_writes_polars_like_pandas(tmp_path, suffix):
    columns = {"page": ["=a", None], "views": [1200, 3], "share": [0.25, None], "goal": [True, False]}
    categories = pd.DataFrame(columns).astype({"page": "category"})
    pairs = [
        (pl.DataFrame(columns), pd.DataFrame(columns)),
        (pl.DataFrame(columns).lazy(), pd.DataFrame(columns)),
        (pl.DataFrame(columns).cast({"page": pl.Categorical}), categories),
        (pl.DataFrame(columns).cast({"page": pl.Enum(["=a"])}), categories),
        (pl.Series("page", ["a", "=b"]), pd.Series(["a", "=b"], name="page")),
    ]
    for polars_table, pandas_table in pairs:
        expected = wb.save_table(pandas_table, tmp_path / f"pandas{suffix}").read_bytes()
        assert wb.save_table(polars_table, tmp_path / f"polars{suffix}").read_bytes() == expected


def test_save_table_keeps_nullable_polars_integers_exact(tmp_path):
    table = pl.DataFrame({"visitor": [2**60 + 1, None], "page": ["a", "b"]})
    assert pl.read_parquet(wb.save_table(table, tmp_path / "t.parquet")).equals(table)
    assert pl.read_csv(wb.save_table(table, tmp_path / "t.csv")).equals(table)


def test_save_table_rejects_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match=r"suffix of path must be '\.csv'.*got '\.xlsx'"):
        wb.save_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xlsx")


def test_save_table_writes_one_header_row_per_column_level(tmp_path):
    columns = pd.MultiIndex.from_tuples([("paper", "rule"), ("paper", "=lift"), ("=fit", "rule")])
    table = pd.DataFrame([["a", 2, "b"]], pd.Index([7], name="profile"), columns)
    lines = wb.save_table(table, tmp_path / "t.csv").read_text("utf-8-sig").splitlines()
    assert list(csv.reader(lines)) == [
        ["", "paper", "paper", "'=fit"],
        ["profile", "rule", "'=lift", "rule"],
        ["7", "a", "2", "b"],
    ]
    latex = wb.save_table(table, tmp_path / "t.tex").read_text("utf-8")
    assert " & \\multicolumn{2}{c}{paper} & =fit \\\\\nprofile & rule & =lift & rule \\\\\n" in latex
    names = pd.read_parquet(wb.save_table(table, tmp_path / "t.parquet")).columns
    assert list(names) == ["profile", "paper rule", "paper =lift", "=fit rule"]


def test_save_table_disambiguates_duplicate_column_names(tmp_path):
    table = pd.DataFrame([[1, 2]], pd.Index(["x"], name="a"), ["a", "a"])
    assert wb.save_table(table, tmp_path / "t.csv").read_text("utf-8-sig") == "a,a (1),a (2)\nx,1,2\n"


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_save_figure_accepts_figure_without_height(tmp_path):
    assert wb.save_figure(go.Figure(go.Bar(y=[1])), tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_save_bundle_without_figure_and_table_stores_settings(tmp_path):
    bundle_path = save_bundle(tmp_path, "Panel", None, None, "", {"k": 2})
    assert read_metadata(bundle_path, "Panel")["settings"] == {"k": 2}
