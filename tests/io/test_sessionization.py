import pytest

from workbench import MarkovMixture, gaps, parse_rules, read_log, sessionize


def test_gap_above_timeout_starts_session(write_file, format_line):
    lines = [
        format_line("/c", "10:30:00"),
        format_line("/d", "11:00:01"),
        format_line("/b", time="01/Mar/2024:11:30:00 +0100"),
        format_line("/a"),
    ]
    log = read_log(write_file(lines))
    assert sessionize(log).to_lists() == [["a", "c", "b"], ["d"]]
    assert sessionize(log, "1h").to_lists() == [["a", "c", "b", "d"]]
    assert gaps(log).tolist() == [1800, 0, 1801]
    for timeout in 30, "30", "soon", "-1min", None:
        with pytest.raises(ValueError, match="timeout"):
            sessionize(log, timeout)


def test_visitor_option_selects_identity(write_file, format_line):
    path = write_file(
        [
            format_line(),
            format_line(agent="Other"),
            format_line(user="ann"),
            format_line(user="ann", client="192.0.2.2"),
        ]
    )
    for visitor, lengths in {"auto": [1, 1, 2], "address": [3, 1], "address+agent": [2, 1, 1]}.items():
        log = read_log(path, visitor=visitor)
        sessions = sessionize(log)
        assert sessions.lengths.tolist() == lengths
        assert set(sessions.details.visitor) == set(log.requests.visitor)


@pytest.mark.filterwarnings("ignore:.*were rejected")
def test_cleaning(write_file, format_line):
    phone = "Mozilla/5.0 (Linux; Android 9; CUBOT P30) AppleWebKit/537.36 Chrome/90.0 Mobile Safari/537.36"
    kept = [format_line(), format_line(status=304), format_line(agent=phone)]
    dropped = [
        format_line("/a.PNG?v=1"),
        format_line(status=404),
        format_line(status=302),
        format_line(method="HEAD"),
        format_line(agent="Googlebot/2.1"),
        format_line(client="-"),
    ]
    log = read_log(write_file(kept + dropped))
    assert sessionize(log).ledger.requests.tolist()[:7] == [3, 1, 1, 1, 1, 1, 1]
    assert sessionize(log, clean=False).n_views == 9
    with pytest.raises(ValueError, match="clean=False"):
        sessionize(read_log(write_file(dropped)))


def test_default_categories_exclude_personal_names(write_file, format_line):
    private = ["/~alice", "/bob@example.com", "/12345/x", "/7", "/192.0.2.9", "/carol"]
    private += ["/123e4567-e89b-12d3-a456-426614174000", "/bob(at)example.com", "/cus_NffrFeUfNV2Hib"]
    public = ["/", "/index.html", "/News/a?user=1", "/news;jsessionid=AB/b", "/news.php", "/news%3Fid=1"]
    lines = [format_line(path, client=f"192.0.2.{n}") for n in range(25) for path in private + public]
    sessions = sessionize(
        read_log(write_file([*lines, format_line(user="carol"), format_line("/dave"), format_line("/dave")]))
    )
    assert sessions.categories == ["news", "home", "other"]
    assert set(sessions.unmatched.index) == {*private, "/dave"}


def test_max_categories_moves_rarest_to_other(write_file, format_line):
    log = read_log(write_file([format_line(f"/{name}") for name in "aaabbcd"]))
    assert sessionize(log, max_categories=3).counts().iloc[0].to_dict() == {"a": 3, "b": 2, "other": 2}


def test_rules(write_file, format_line):
    paths = ["/", "/news/sport/1", "/NEWS", "/newsletter", "/a/b.pdf", "/p/12"]
    log = read_log(write_file(map(format_line, paths)))
    text = "# mine\nsport: /news/sport\nnews = /news/, /blog\n*.pdf -> files\nstart: /\nitem: ^/p/\\d{1,3}$"
    as_dict = {"sport": "/news/sport", "/news": "news", "files": ["*.pdf"], "start": "/", "item": "^/p/"}
    for rules in parse_rules(text), write_file([text], "rules.txt"), as_dict:
        sessions = sessionize(log, categories=rules)
        assert sessions.to_lists() == [["start", "sport", "news", "other", "files", "item"]]
        assert sessions.unmatched.views.to_dict() == {"/newsletter": 1}


def test_rules_on_query_strings(write_file, format_line):
    path, rules = write_file([format_line("/?p=1"), format_line("/?p=12")]), {"one": "/?p=1"}
    assert sessionize(read_log(path, keep_query=True), categories=rules).to_lists() == [["one", "other"]]
    with pytest.raises(ValueError, match="keep_query"):
        sessionize(read_log(path), categories=rules)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: /a\nnews", "Line 2"),
        ("a: ^(", "regular expression"),
        ("\n".join(f"c{n}: /a" for n in range(1001)), "limit"),
    ],
    ids=["no pages", "regex", "too many"],
)
def test_parse_rules_refuses_invalid_text(text, message):
    with pytest.raises(ValueError, match=message):
        parse_rules(text)


@pytest.mark.parametrize("pattern", ["/news/.*", r"\.html$", "/(news|blog)/", "https://example.com/news"])
def test_regular_expressions_and_pasted_urls(write_file, format_line, pattern):
    log = read_log(write_file([format_line("/news/a.html"), format_line("/a/news/")]))
    assert sessionize(log, categories={"news": pattern}).to_lists() == [["news", "other"]]


@pytest.mark.parametrize(
    ("path", "category"),
    [
        ("/sport/ajax/", "sport"),
        ("/blog/graphql", "blog"),
        ("/cable/tv", "cable"),
        ("/health-check-up", "health-check-up"),
        ("/de-luxe/rooms", "de-luxe"),
        ("/us/en/shop/1", "shop"),
        ("/en/api/cart", None),
        ("/shop/api/cart", None),
        ("/api/docs/api/x", None),
        ("/products/api/", "products"),
        ("/docs/api/v2/users", "docs"),
        ("/developer/cloud/api/v1", "developer"),
        ("/ajax.php", None),
    ],
)
def test_background_call_and_language_detection(write_file, format_line, path, category):
    assert sessionize(read_log(write_file([format_line(), format_line(path)]))).to_lists() == [
        ["news"] + [category] * bool(category)
    ]


def test_first_query_parameter_names_section(write_file, format_line):
    log = read_log(
        write_file([format_line("/default.aspx?tab=news"), format_line("/default.aspx?tab=shop")]),
        keep_query=True,
    )
    assert sessionize(log).to_lists() == [["news", "shop"]]


def test_arguments_override_model_recipe(write_file, format_line):
    log = read_log(write_file([format_line(), format_line("/thanks", "10:10:00")]))
    model = MarkovMixture(1).fit(sessionize(log, "5min"))
    assert len(sessionize(log, like=model)) == 2 and len(sessionize(log, "30min", like=model)) == 1
    with pytest.raises(ValueError, match="goal 'order'"):
        sessionize(log, goals={"order": "/thanks"}, like=model)
