"""Which names may be shown: who counts as a person, and which path segments are ids."""

import random
import string

import pandas as pd
import pytest

import workbench as wb
from tests.io.conftest import USER_AGENT
from workbench.io import is_shareable, mask_private_names

ALPHABETS = {
    "lower case": string.ascii_lowercase,
    "base36": string.ascii_lowercase + string.digits,
    "base62": string.ascii_letters + string.digits,
}
PAGES = ["/", "/news/", "/news/budget-vote", "/docs/", "/docs/installation", "/newsletter"]


def generate_tokens(alphabet, count, length=10):
    generator = random.Random(0)
    return ["".join(generator.choices(ALPHABETS[alphabet], k=length)) for _ in range(count)]


def read_views(*views, **options):
    """Read (address, agent number, page) rows, after 30 visitors who each have an address and one page."""
    rows = [(f"192.0.2.{index}", 0, "/news") for index in range(30)] + list(views)
    table = pd.DataFrame(rows, columns=["ip", "agent", "page"])
    table["agent"] = USER_AGENT + "." + table["agent"].astype(str)
    return wb.read_sessions(table.assign(time=1_710_324_001 + table.index, **options))


def get_shown_text(sessions):
    shown = mask_private_names(sessions)
    tables = shown.details, shown.missing, shown.unmatched
    return f"{sessions.categories} {shown.categories} " + "".join(
        table.to_csv() for table in tables if table is not None
    )


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize(
    ("template", "count"), [("/s/{}", 1), ("/s/{}/edit", 3), ("/docs/{}", 7), ("/{}", 20), ("/s/{}.pdf", 500)]
)
def test_tokens_are_hidden_however_many_saw_them(alphabet, template, count):
    tokens = list(map(template.format, generate_tokens(alphabet, count)))
    is_shown = is_shareable(PAGES + tokens, [999] * len(PAGES) + [20] * count)
    assert is_shown.tolist() == [True] * len(PAGES) + [False] * count


def test_token_among_ordinary_pages_is_hidden_by_its_characters():
    names = ["/docs/", "/docs/Qh7TzkRbwXpe", "/docs/3f9c2d4e5b60", "/k3x9vq2mzp7w"]
    assert is_shareable(names, [99] * 4).tolist() == [True, False, False, False]


def test_possible_id_is_shown_only_if_popular():
    names = ["/docs/", "/docs/OneVsRest", "/docs/bktrwsnaepo", "/docs/install"]
    assert is_shareable(names, [999, 9, 9, 9]).tolist() == [True, False, False, True]
    assert is_shareable(names, [999, 99, 99, 9]).all()


def test_ordinary_names_are_shown():
    names = "iPhone15ProMax WhatToDoInLondon getHTMLDocumentation iso27001 html5tutorial b2bmarketing".split()
    names += ["afhankelijkheden", "geschichtsschreibung"]
    names += [f"/{name}" for name in "products services features partners security".split()]
    names += [f"/blog/{name}" for name in ("why-we-moved", "photosynthesis", "2024-in-review")]
    names += [f"/shop/page-{number}.html" for number in range(10, 14)]
    assert is_shareable(names, [99] * len(names)).all()


def test_popular_post_is_shown_among_many_rare_ones():
    names = [f"/blog/{'a' * first}-{'b' * second}" for first in range(2, 12) for second in range(2, 12)]
    assert is_shareable(names, [9] + [1] * 99).tolist() == [True] + [False] * 99


def test_shared_link_is_not_in_report(tmp_path):
    tokens = generate_tokens("lower case", 3)
    sessions = read_views(*[(f"198.51.100.{index}", 0, f"/s/{tokens[index % 3]}") for index in range(60)])
    text = wb.report(sessions, tmp_path / "report.html").read_text()
    assert "/news" in text.replace(r"\u002f", "/")
    assert not any(token in text for token in tokens)


@pytest.mark.parametrize(
    "clients",
    [
        [("198.51.100.7", index) for index in range(9)],
        [(f"2a02:810:5:1::{index + 1:x}", 0) for index in range(50)],
        [
            (address, index)
            for address in ("2a02:810:5::1", "2a02:810:5:0:a:b:c:d", "2a02:810:5:0:a::")
            for index in range(3)
        ],
    ],
    ids=["one address", "one /64", "spellings of one /64"],
)
@pytest.mark.parametrize("has_cookies", [False, True])
@pytest.mark.parametrize("status", [200, 404])
def test_one_network_is_one_person(clients, has_cookies, status):
    columns = {"status": [200] * 30 + [status] * len(clients)}
    if has_cookies:
        columns["cookie_id"] = lambda table: "c" + table.index.astype(str)
    text = get_shown_text(read_views(*[(*client, "/pat.roe") for client in clients], **columns))
    assert "news" in text
    assert "pat.roe" not in text


def test_five_networks_are_five_people():
    assert "/rare" in get_shown_text(
        read_views(*[(f"2a02:810:5:{index}::1", 0, "/rare") for index in range(5)])
    )


def test_visitors_behind_one_proxy_are_people():
    table = pd.DataFrame({"user": range(30), "ip": "10.0.0.1", "time": 1_710_324_001, "page": "/news"})
    assert mask_private_names(wb.read_sessions(table)).categories == ["news"]
