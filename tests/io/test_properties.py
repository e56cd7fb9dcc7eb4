from collections import Counter
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import parse_rules, read_counts, read_log, read_sequences, sessionize

NAMES = st.sampled_from(["news", "sport", "café"])
VIEWS = st.lists(st.tuples(st.integers(1, 3), st.integers(0, 59), NAMES), min_size=1, max_size=25)


def sessionize_naively(views, timeout):
    sessions, last = {}, {}
    for row, (client, minute, name) in sorted(enumerate(views), key=lambda item: item[1][1]):
        start, before = last.get(client, (None, -1000))
        start = row if minute - before > timeout else start
        sessions.setdefault(start, []).append(name)
        last[client] = start, minute
    return list(sessions.values())


@given(views=VIEWS, timeout=st.integers(1, 30))
def test_sessions_match_a_naive_loop(write_file, format_line, views, timeout):
    log = read_log(
        write_file(
            format_line(f"/{name}", f"10:{minute:02}:00", f"192.0.2.{client}")
            for client, minute, name in views
        )
    )
    assert sessionize(log, f"{timeout}min").to_lists() == sessionize_naively(views, timeout)


@given(
    views=VIEWS,
    order=st.permutations(["user", "time", "page"]),
    delimiter=st.sampled_from(",;\t"),
    data=st.data(),
)
def test_counts_are_independent_of_row_and_column_order(write_file, views, order, delimiter, data):
    rows = [
        (f"0{client}", 1_711_058_400 + minute, name)
        for client, minute, name in data.draw(st.permutations(views))
    ]
    table = pd.DataFrame(rows, columns=["user", "time", "page"])[order]
    path = write_file(table.to_csv(sep=delimiter, index=False).encode(), "e.csv")
    expected = Counter((f"0{client}", name) for client, _, name in views)
    for counts in sessionize(read_log(path)).counts(), read_counts(path):
        assert +Counter(counts.stack().to_dict()) == expected


@given(st.lists(st.lists(NAMES, min_size=1), min_size=1), st.sampled_from([" ", ",", "; ", "\t"]))
def test_delimited_sequences_round_trip(write_file, sessions, delimiter):
    assert read_sequences(write_file(map(delimiter.join, sessions))).to_lists() == sessions


@given(cut=st.integers(0, 140), junk=st.binary(max_size=3))
@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_read_log_skips_malformed_line(write_file, format_line, cut, junk):
    valid = format_line().encode()
    data = b"\n".join([valid, valid[:cut] + junk + valid[cut + len(junk) :], valid, valid]) + b"\n"
    log = read_log(write_file(data))

    assert log.ledger.lines.sum() == len(data.splitlines())
    assert len(log) >= 3


@given(st.text("ab/*:^(,=# \n"))
def test_parse_rules_returns_rules_or_raises_value_error(text):
    with suppress(ValueError):
        assert all(name and pattern for name, pattern in parse_rules(text))
