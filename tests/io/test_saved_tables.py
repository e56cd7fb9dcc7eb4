"""Each table in `saved_tables` is read correctly, or reading stops."""

import pytest

import workbench as wb
from tests.io.saved_tables import COUNT_TABLES, SEQUENCE_TABLES, TOTALS, VISITS, save_files

AMBIGUOUS_SEQUENCE_TABLES = {
    "wide weekdays",
    "long, German, shuffled", "long, French, absent row", "long, pivot_longer", "long, Stata", "long, age",
    "long, weekdays sorted", "long, terms sorted", "long, weeks sorted as text", "long, merged id cells",
    "long, country first", "long, two people in a household", "long, row id and unknown person",
    "long, US state beside activity", "long, US state beside unknown states", "long, overlapping exports",
    "long, duplicated rows", "wide, baseline", "wide, transposed", "wide, Qualtrics",
    "paths, Analytics export", "paths, unknown count first", "events unknown clock, numeric date", "bupaR",
    "msm", "clinical visits", "week numbers over new year", "month numbers academic", "roman",
    "diary over midnight", "birth year and step unknown", "spells with duration", "dummies long",
    "wide with date", "wide no id covariate first", "wide Unnamed", "json pandas default",
}  # fmt: skip
AMBIGUOUS_COUNT_TABLES = {
    "wide, zip code", "wide, German age", "wide, coded sex", "wide, children", "wide, booleans",
    "wide, country", "wide, income with zeros", "wide, Hungarian totals", "wide, pivot table with blanks",
    "wide, pandas column levels", "wide, R row names and unknown ids", "wide, id last", "wide, transposed",
    "wide, two notes", "wide, row of maxima", "long, topic first", "long, no header",
    "long, unknown count by month", "long, events with age", "long, events with value", "long, subtotals",
    "dummy female", "premium flag", "tenure", "age with missing", "birth year", "date as number", "by month",
    "name and id", "long events unknown user, row id", "long with country first", "long rating",
    "long two measures",
}  # fmt: skip

pytestmark = pytest.mark.filterwarnings("ignore:A worksheet was skipped")


@pytest.mark.parametrize("name", SEQUENCE_TABLES)
def test_read_sequences_reads_or_stops(tmp_path, name):
    files, expected = SEQUENCE_TABLES[name]
    source = save_files(files, tmp_path)
    if name in AMBIGUOUS_SEQUENCE_TABLES:
        with pytest.raises(ValueError, match=r"\.csv"):
            wb.read_sequences(source)
    else:
        assert sorted(wb.read_sequences(source).to_lists()) == sorted(expected)


@pytest.mark.parametrize("name", COUNT_TABLES)
def test_read_counts_reads_or_stops(tmp_path, name):
    files, expected = COUNT_TABLES[name]
    source = save_files(files, tmp_path)
    if name in AMBIGUOUS_COUNT_TABLES:
        with pytest.raises(ValueError, match=r"\.csv|your data"):
            wb.read_counts(source)
    else:
        assert wb.read_counts(source).to_dict("index") == expected


def test_error_names_every_attribute_to_ignore():
    table = VISITS.assign(country="IT", Alter=range(20, 45))
    with pytest.raises(ValueError, match=r"ignore=\['country', 'Alter'\]") as raised:
        wb.read_counts(table)
    assert wb.read_counts(table, **dict(raised.value.options[:1])).to_dict("index") == TOTALS
    with pytest.raises(ValueError, match="'alter', which is not among"):
        wb.read_counts(table, ignore=["alter"])


def test_saved_counts_with_topic_named_like_an_attribute_round_trip(tmp_path):
    counts = wb.read_counts(VISITS).rename(columns={"news": "grade"})
    assert wb.read_counts(wb.save_table(counts, tmp_path / "counts.csv")).equals(counts)
