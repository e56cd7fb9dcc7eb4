import pandas as pd
import pytest

import workbench as wb

START_TIME = 1_710_324_000


def build_events(columns, *rows, interval=1):
    """A view for each row, of the pages a, b, c ..."""
    frame = pd.DataFrame(rows, columns=columns.split())
    return frame.assign(
        time=START_TIME + interval * frame.index, page=[chr(97 + n % 26) for n in frame.index]
    )


def read_paths(frame):
    return ["".join(session) for session in wb.read_sessions(frame).to_lists()]


@pytest.mark.parametrize(
    "placeholder",
    [
        "0",
        0,
        "-1",
        "None",
        "undefined",
        "Guest",
        "anonymous",
        "(none)",
        "00000000-0000-0000-0000-000000000000",
    ],
)
@pytest.mark.parametrize("other", ["ip", "anonymous_id", "session_id"])
def test_placeholder_is_not_an_id(placeholder, other):
    known = 41 if placeholder == 0 else "41"
    assert read_paths(
        build_events(
            f"user_id {other}", (placeholder, "x1"), (placeholder, "x2"), (placeholder, "x1"), (known, "x3")
        )
    ) == ["ac", "b", "d"]


def test_zero_is_an_id_in_a_numbering():
    assert wb.read_sessions(build_events("user_id", [0], [0], [0], [1])).details.visitor.tolist() == [0, 1]
    frame = build_events("user_id session_id", (0, 0), (0, 0), (0, 1), (1, 0), (1, 1), interval=9000)
    assert wb.read_sessions(frame).details[["visitor", "session"]].to_numpy().tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [1, 1],
    ]


@pytest.mark.parametrize("column", ["ip", "anonymous_id", "user_agent"])
@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_id_on_many_concurrent_clients_is_dropped(column):
    rows = [("staff", f"Mozilla{n}") for n in range(30)]
    assert len(wb.read_sessions(build_events(f"user {column}", *rows), clean=False).counts()) == 30
    assert (
        len(wb.read_sessions(build_events(f"user {column}", *rows, interval=9000), clean=False).counts()) == 1
    )


@pytest.mark.parametrize(
    ("columns", "rows", "expected"),
    [
        ("session user", [("s1", None), ("s1", "ann"), ("s1", None)], ["abc"]),
        ("session user ip", [(7, None, "x"), (7, "ann", "x"), (7, None, "y")], ["abc"]),
        ("session ip", [(1, "x"), (1, "y"), (2, "z"), (1, "x")], ["abd", "c"]),
        ("session ip", [(1, "x"), (1, "y"), (2, "x"), (2, "y")], ["a", "b", "c", "d"]),
        ("session ip", [(1, "x"), (1, "y"), (1, "z"), (2, "x"), (2, "w")], ["a", "b", "c", "d", "e"]),
        ("session ip", [(START_TIME, "x"), (START_TIME, "y"), (START_TIME, "x")], ["ac", "b"]),
        (
            "session ip",
            [(START_TIME, "x"), (START_TIME, "x"), (START_TIME, "x"), (START_TIME, "y")],
            ["abc", "d"],
        ),
        ("session ip ua", [(7, "x", "One"), (7, "y", "Two"), (7, "z", "One")], ["ac", "b"]),
        ("session user ip", [(7, None, "x"), (7, "ann", "x"), (7, "bob", "y")], ["ab", "c"]),
        ("session ip", [("s1", "x"), ("s1", "y")], ["ab"]),
        ("session user", [("018daf23-89b3-7cf8", "anon-1"), ("018daf23-89b3-7cf8", "ann")], ["ab"]),
        ("session user", [(1, "ann"), (1, "bob"), (1, "ann")], ["ac", "b"]),
        ("anonymous_id user", [("c1", None), ("c1", "ann"), ("c2", "ann"), ("c3", None)], ["abc", "d"]),
        ("anonymous_id user", [("c1", "ann"), ("c1", "bob")], ["a", "b"]),
    ],
)
def test_visitor_linking_by_session_and_cookie(columns, rows, expected):
    assert read_paths(build_events(columns, *rows)) == expected


@pytest.mark.parametrize(
    ("peer", "forwarded", "address"),
    [
        ("8.8.4.4", "hidden", "8.8.4.4"),
        ("8.8.4.4", "999.1.1.1", "8.8.4.4"),
        ("8.8.4.4", "100.64.0.9", "8.8.4.4"),
        ("8.8.4.4", "100.64.0.9, 9.9.9.9:4711, 8.8.8.8", "9.9.9.9"),
        ("10.0.0.1", "192.168.1.7", "192.168.1.7"),
        ("10.0.0.1", 'for="[2606:4700::1]:80";proto=https', "2606:4700::1"),
    ],
)
def test_forwarded_for(peer, forwarded, address):
    assert wb.read_log(build_events("ip x_forwarded_for", (peer, forwarded))).requests.visitor[0] == address


def test_labels_join_back_by_address(tmp_path):
    log = wb.read_log(wb.example_log(tmp_path, 60))
    sessions = wb.sessionize(log)
    labels = wb.session_labels(wb.MarkovMixture(2).fit(sessions), sessions)
    profiles = wb.visitor_profiles(wb.CosineFCM(2).fit(sessions.counts()), sessions.counts())
    written = {
        format_line.split()[0] for format_line in (tmp_path / "simulated-access.log").read_text().splitlines()
    }
    assert set(labels.address) == set(profiles.address) <= written and len(set(labels.address)) == 60


@pytest.mark.parametrize(
    "placeholder", ["0.0", "-1.0", "?", "--", "(not provided)", "Not logged in", "guest_user"]
)
def test_placeholder_spellings(placeholder):
    rows = (placeholder, "x1"), (placeholder, "x2"), (placeholder, "x1"), ("41.0", "x3")
    assert read_paths(build_events("user_id ip", *rows)) == ["ac", "b", "d"]


@pytest.mark.parametrize("header", ["http_cf_connecting_ip", "X-Real-IP", "headers.x-forwarded-for"])
def test_client_address_header_synonyms(header):
    assert read_paths(
        build_events(f"remote_addr {header}", ("8.8.4.4", "9.9.9.9"), ("8.8.8.8", "9.9.9.9"))
    ) == ["ab"]


def test_names_that_resemble_placeholders():
    assert read_paths(build_events("user", ["Nat"], ["Nan"], ["not_a_cat"], ["Nat"])) == ["ad", "b", "c"]
