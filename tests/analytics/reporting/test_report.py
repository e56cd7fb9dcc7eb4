import re
from dataclasses import replace

import pandas as pd
import pytest

import workbench as wb
from tests import browser, planted
from tests.analytics.reporting.pages import read_body
from workbench.analytics.counts import tabulate_sections
from workbench.cli import main
from workbench.datasets.scenarios import simulate_world


def test_command_matches_find_segments_and_names_no_visitor(tmp_path, capsys):
    log = wb.example_log(tmp_path, 1500)
    assert (
        main(["report", str(log), "-o", str(tmp_path / "r.html"), "--seed", "3", "--timeout", "20min"]) == 0
    )
    page, segments = (
        read_body(tmp_path / "r.html"),
        wb.find_segments(wb.read_sessions(log, timeout="20min"), 3),
    )
    assert segments.verdict in page and segments.kinds.verdict in page and "there are latent classes" in page
    for row in segments.table.itertuples():
        assert re.search(rf"{re.escape(row.name)} <small.*\n.*of the visits: {row.sessions:,}\b", page)
    assert all(words in page for words in ["are simulated", "seed</td><td>3<", "20min", "numpy", "rejected"])
    assert not any(address in page for address in wb.read_log(log).requests["address"].unique())
    assert "Mozilla" not in page and "Finding segments" in capsys.readouterr().err


@pytest.mark.parametrize(
    "world",
    [
        "one second-order chain",
        "one chain over 40 pages, read as 8 sections",
        "the same with an hourly script",
        "independent views, one topic with 85%",
    ],
)
def test_homogeneous_site_has_no_latent_classes_profiles_or_pairs(tmp_path, world):
    page = read_body(wb.report(simulate_world(world, 2000, 1), tmp_path / "r.html"))
    assert "do not show latent classes" in page and page.count("do not prove latent classes") == 1
    assert "of these visitors" not in page and "read together" not in page


@pytest.mark.parametrize(
    "text", ["news tech\nnews\n", "a b a b\n" * 80, "user,time,page\nann,2024-01-01 10:00,/a\n"]
)
def test_too_small_data_are_stated_for_segments_and_profiles(tmp_path, text):
    (tmp_path / "data.txt").write_text(text)
    assert read_body(wb.report(tmp_path / "data.txt", tmp_path / "r.html")).count("are too small for") == 2


def test_ids_addresses_and_query_strings_are_hidden(tmp_path):
    pages = [
        "/news?token=SECRET",
        "/~alice/home",
        "/bob@example.com/inbox",
        "search?q=SECRET",
        "/shop;id=SECRET",
    ]
    events = pd.DataFrame({"user": [f"customer{index % 30}x" for index in range(300)], "page": pages * 60})
    events["time"] = pd.date_range("2024-01-01", periods=300, freq="s")
    events.to_csv(tmp_path / "lb_192.0.2.77_x.csv", index=False)
    (tmp_path / "paths.txt").write_text("/news?token=SECRET /shop\n/shop /news?a=SECRET\n")
    for source in tmp_path / "lb_192.0.2.77_x.csv", wb.read_sequences(tmp_path / "paths.txt"):
        page = read_body(wb.report(source, tmp_path / "r.html"))
        assert "news" in page and not re.search(r"SECRET|secret|alice|bob@|customer\d|192\.0\.2", page)


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_page_loads_offline_and_escapes_names(tmp_path):
    names = [
        "</script><script>window.hit=1</script>",
        "<img src=x onerror=window.hit=1>",
        "=cmd()",
        "d",
        "e",
        "f",
    ]
    path = wb.report(replace(planted.make_mixture().sample(300, 10), categories=names), tmp_path / "r.html")
    with browser.open_page(390) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert page.evaluate("window.hit") is None and not page.locator("script, img").count()
        assert names[0] in page.locator("body").inner_text()
        assert page.locator(".cards svg").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def test_tabulate_sections_counts():
    table = tabulate_sections(wb.Sessions.from_lists([list("a"), list("aab"), list("ba"), list("a")]))
    assert table.loc["a"].tolist() == pytest.approx([5, 3, 2, 3])


def test_ids_before_sequences_are_visitors_and_never_shown(tmp_path):
    (tmp_path / "t.csv").write_text(
        "".join(f"user{index % 9},{'ab'[index % 2]}{',b' * (index % 3)}\n" for index in range(200))
    )
    sessions = wb.read_sessions(tmp_path / "t.csv")
    assert (sessions.categories, len(sessions.visitors()[1]), len(sessions)) == (["a", "b"], 9, 200)
    assert "user3" not in read_body(wb.report(tmp_path / "t.csv", tmp_path / "r.html"))


def test_single_section_gets_advice_and_directory_can_be_reported_twice(tmp_path):
    (tmp_path / "t.csv").write_text("user,time,page,session_id\nann,2024-01-01 10:00,/en/a,1\n")
    for source in tmp_path, tmp_path, wb.read_log(tmp_path):
        page = read_body(wb.report(source, tmp_path / "r.html"))
        assert "--categories" in page and "where the log says" in page
