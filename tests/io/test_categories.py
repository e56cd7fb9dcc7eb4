import pandas as pd
import pytest

import workbench as wb
from workbench.io.privacy import is_shareable, mask_private_names


def build_events(paths, n_visitors=1, **columns):
    """Each visitor views all the paths."""
    rows = [
        (f"v{client}", 1_710_324_000 + n, path)
        for client in range(n_visitors)
        for n, path in enumerate(paths)
    ]
    return pd.DataFrame(rows, columns=["user", "time", "page"]).assign(**columns)


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("/en/ /en/news/1 /pt-BR/news /fr/sport.html /news", "home news news sport news"),
        ("/it/helpdesk /it/vpn /hr/leave /news/1", "it it hr news"),
        ("/en/news /de/news /it/helpdesk", "news news it"),
        ("/en/news /it/news /it/", "news news home"),
        ("/index.php/news/1 /index.php/en/sport /index.php /shop/index.php", "news sport home shop"),
        ("/#!/news/1 /app/#/sport?x=1 /index.html#/cart /docs#top /#/", "news sport cart docs home"),
    ],
)
def test_default_sections(paths, names):
    assert wb.read_sessions(build_events(paths.split())).to_lists() == [names.split()]


def test_large_section_is_split_into_subsections():
    paths = [
        "/docs/guide/a",
        "/docs/howto/b",
        "/docs/",
        "/news/item-1",
        "/news/item-2",
        "/news/item-3",
        "/a/b/c",
    ]
    assert wb.read_sessions(build_events(paths, 20))[0].to_lists() == [
        ["docs/guide", "docs/howto", "docs", *["news"] * 3, "a"]
    ]


def test_nasa(shared):
    sessions = wb.read_sessions(shared("log-samples/nasa-1995-08-01.log.gz"))
    assert {"shuttle/missions", "shuttle/countdown", "history"} <= set(sessions.categories)
    assert sessions.counts().sum().max() < sessions.n_views / 3 and len(sessions.missing) == 187


def test_query_only_pages_require_keep_query():
    with pytest.raises(ValueError, match="keep_query"):
        wb.read_sessions(build_events(["/?lang=en&view=news", "/?view=shop&id=4"]))
    assert wb.read_sessions(
        build_events(["/?lang=en&view=news", "/?view=shop&id=4"]), keep_query=True
    ).to_lists() == [["news", "shop"]]
    assert wb.read_sessions(build_events(["/?utm_source=a", "/?utm_source=b&gclid=1"])).categories == ["home"]


def test_category_column_overrides_sections():
    table = build_events(["/p/1", "/p/2", "/cart"], Rubrik=["Shoes & boots", "v1.2", None])
    assert wb.read_sessions(table, columns={"category": "Rubrik"}).to_lists() == [
        ["Shoes & boots", "v1.2", "cart"]
    ]
    assert "v1.2" in wb.read_sessions(table.rename(columns={"Rubrik": "category"})).categories


def test_drop_keep_and_unused_rules(write_file, format_line):
    paths = ["/news", "/admin/x", "/api/search", "/api/me", "/feed.xml"]
    log = wb.read_log(write_file(map(format_line, paths)))
    sessions = wb.sessionize(log, categories="drop: /admin\nkeep: /api/search, /feed.xml")
    assert (
        sessions.to_lists() == [["news", "api", "feed.xml"]]
        and sessions.ledger.requests["dropped by a rule"] == 1
    )
    assert wb.sessionize(log, categories={"calls": "/api"}).to_lists()[0].count("calls") == 2
    with pytest.warns(UserWarning, match="sport: /sprot"):
        wb.sessionize(log, categories={"news": "/news", "sport": "/sprot"})
    assert "news: /blgo" in repr(wb.sessionize(log, categories={"news": ["/news", "/blgo"]}))


def test_cleaning_drops_health_checks_and_range_requests(write_file, format_line):
    lines = [
        format_line("/health"),
        format_line("/a.pdf", status=206),
        format_line("/a.pdf", "10:00:05", status=206),
        format_line("/a.pdf", "10:00:09"),
    ]
    lines += [
        format_line("/health", client="10.0.0.1", agent="-"),
        format_line("/", client="10.0.0.2", agent="ELB-HealthChecker/2.0"),
    ]
    sessions = wb.read_sessions(write_file(lines))
    assert sessions.to_lists() == [["health", "a.pdf", "a.pdf"]]
    assert sessions.ledger.requests[["health check", "range request"]].tolist() == [2, 1]


def test_goal_is_exempt_from_cleaning_and_max_categories(write_file, format_line):
    lines = [format_line(client=f"192.0.2.{n}") for n in range(30)]
    lines += [
        format_line("/pay", method="POST", status=302),
        format_line("/pay/logo.png"),
        format_line("/pay", status=500),
        format_line("/order"),
    ]
    sessions = wb.read_sessions(write_file(lines), goals={"order": "/pay"}, max_categories=2)
    assert mask_private_names(sessions).counts().sum().to_dict() == {"news": 30, "order": 1, "other": 1}
    assert sessions.goals == sessions[:2].goals == ["order"]
    with pytest.raises(ValueError, match="/thnks"):
        wb.read_sessions(write_file(lines), goals={"order": "/thnks"})


def test_attributes_and_missing_pages(write_file, format_line):
    referrers = {
        "-": "direct", "https://www.google.co.uk/": "search", "https://mail.google.com/": "another site",
        "https://t.co/x": "social", "android-app://com.google.android.googlequicksearchbox/": "search",
        "https://m.shop.example.com/a": "direct", "https://notgoogle.com/": "another site",
    }  # fmt: skip
    phone, lines = "Mozilla/5.0 (Linux; Android 14; K) Chrome/120.0 Mobile Safari/537.36", []
    for n, referrer in enumerate([*referrers, "-"]):
        client = {"client": f"192.0.2.{n}", "agent": [phone, phone.replace("Mobile ", "")][n % 2]}
        lines += [format_line("/a" + "?utm_source=x" * (n == 7), **client).replace('"-"', f'"{referrer}"')]
        lines += [
            format_line(path, status=status, **client).replace('"-"', '"https://example.com/a?q=1"')
            for path, status in [("/b", 200), ("/gone", 404)]
        ]
    sessions = wb.read_sessions(write_file(lines))
    assert sessions.details.source.tolist() == [*referrers.values(), "campaign"]
    assert sessions.details[["device", "entry", "exit"]][:2].to_numpy().tolist() == [
        ["phone", "/a", "/b"],
        ["tablet", "/a", "/b"],
    ]
    assert sessions.missing.value_counts(["page", "came_from"]).to_dict() == {("/gone", "/a"): 8}


def test_kept_columns_and_times():
    sessions = wb.read_sessions(
        build_events("ab", 2, Payment=[None, "card", None, None], age=[3, 3, 4, 4]), keep=["payment", "age"]
    )
    assert sessions.details[["payment", "age"]].fillna("").to_numpy().tolist() == [["card", 3], ["", 4]]
    assert sessions.times.tolist() == [1_710_324_000 * 10**6, 1_710_324_001 * 10**6] * 2
    with pytest.raises(ValueError, match="'colour'"):
        wb.read_log(build_events("a"), keep="colour")


@pytest.mark.parametrize("rules", [None, {"words": ["/en/news", "/de/news"], "things": "*/shop"}])
@pytest.mark.parametrize("kind", ["markov", "profiles"])
def test_like_applies_saved_recipe(tmp_path, rules, kind):
    march = wb.read_sessions(
        build_events(["/en/news", "/de/shop", "/en/thanks"], 3), "1s", rules, goals={"order": "*/thanks"}
    )
    fitted = wb.MarkovMixture(1).fit(march) if kind == "markov" else wb.CosineFCM(1).fit(march.counts())
    model = wb.load_model(wb.save_model(fitted, tmp_path / "model.json"))
    table = build_events(["/de/news", "/en/new", "/de/shop"]).assign(
        time=lambda item: item.time.add([0, 0, 9])
    )
    april = wb.read_sessions(table, like=model)
    assert april.categories == march.categories and april.to_lists() == [
        [item] for item in march.to_lists()[0][:2]
    ]
    assert april.ledger.requests.sum() == 3 and april.ledger.requests.iloc[0] == 2
    assert len(model.predict(april if kind == "markov" else april.counts())) > 0
    with pytest.raises(ValueError, match="miss the model"):
        wb.read_sessions(build_events(["/x", "/y", "/z", "/en/news"]), like=model)


def test_predict_refuses_sessions_with_other_categories():
    table = build_events(["/news", "/shop", "/x"], 3)
    model = wb.MarkovMixture(1).fit(wb.read_sessions(table, categories={"words": "/news", "things": "/shop"}))
    with pytest.raises(ValueError, match="like=model"):
        model.predict(wb.read_sessions(table).limited_to(model.categories_))


def test_may_show_hides_personal_and_rare_names():
    private = [
        "ann@example.com",
        "/u/ann%40example.com",
        "cust_48213",
        "/users/7",
        "+1 555 010 9999",
        "a3f9c2d4e5b60718",
        "/a?t=1",
    ]
    public = [
        "news",
        "/shuttle/missions/sts-69/mission-sts-69.html",
        "Windows 95",
        "2024",
        "Q&A: why?",
        "b2b",
    ]
    assert is_shareable(private + public, [99] * 13).tolist() == [False] * 7 + [True] * 6
    assert is_shareable(["a", "b", "c"], [4, 5, 1], written=["c"]).tolist() == [False, True, True]


def test_shareable_hides_rare_and_personal_names(write_file):
    table = pd.concat([build_events(["Home"], 20), build_events(["Orders of Ann Lee"], 4)]).assign(
        team=["big"] * 22 + ["Lee's"] * 2
    )
    assert wb.read_sessions(table).categories == ["Home", "other"]
    small = mask_private_names(wb.read_sessions(table.iloc[[0, 1, 2, 3, 4, 22, 23]][::-1], keep="team"))
    assert "Lee" not in str(small.categories) + small.details.to_csv()
    assert mask_private_names(wb.read_sessions(write_file(["news ann@example.com news"] * 9))).categories == [
        "other",
        "news",
    ]
