import pandas as pd
import pytest

import workbench as wb
from workbench import Sessions, read_sequences, read_sessions, write_sequences

SESSIONS = [["news", "tech", "news"], ["tech"]]


def test_msnbc(shared):
    sessions = read_sessions(shared("data/msnbc990928.seq.gz"))
    assert (len(sessions), sessions.n_views, sessions.lengths.max()) == (989_818, 4_698_794, 14_795)
    assert sessions.categories[:2] == ["frontpage", "news"]


@pytest.mark.parametrize("name", ["s.txt", "s.txt.gz"])
@pytest.mark.parametrize(
    "text",
    [
        "news tech  news\n\ntech",
        '\ufeff"news", tech,news\r\ntech,,\r',
        "# mine\nnews;tech;news\ntech",
        "news\ttech\tnews\ntech",
        "news-tech-news\ntech",
        "news - tech - news\ntech",
        "u1,news-tech-news\nu2,tech",
        '["news", "tech", "news", null]\n[]\n["tech"]',
        "['news', 'tech', 'news']\n['tech']",
        '[["news","tech","news"],["tech"]]',
        '[\n [\n  "news",\n  "tech",\n  "news"\n ],\n ["tech"]\n]',
        "% Names:\r\n\r\ntech news\r\n% Sequences:\r\n\r\n2 1 2 \r\n1 ",
    ],
)
def test_read_parses_layout(write_file, text, name):
    path = write_file([text], name)
    assert read_sequences(path).to_lists() == read_sessions(path).to_lists() == SESSIONS


def test_uci_index_without_name_is_refused(write_file):
    with pytest.raises(ValueError, match=r"Line 4 .*'1 3'.* 1 to 2"):
        read_sequences(write_file(["a b", "% Sequences:", "1 2", "1 3"]))


def test_read_sessions_accepts_logs_and_tables(write_file, format_line):
    assert (
        read_sessions(write_file([format_line(), format_line(at="10:20:00")]), "10min").to_lists()
        == [["news"]] * 2
    )
    table = write_file(["who,time,page", "a,1711058400,x"])
    assert read_sessions(table, columns={"visitor": "who"}).to_lists() == [["x"]]


@pytest.mark.parametrize(
    "lines",
    [
        ["192.0.2.1 - - [01/Mar/2024:10:0"] * 30,
        ["1711058400 ann /a"] * 30,
        ["who,when,what", *["a,1,x", "b,2,y"] * 30],
        ["user,news,sport", *(f"u{n},1,0" for n in range(30))],
        ["Dear reader, this is a letter", "and not a log of any kind."],
    ],
)
def test_read_sessions_refuses_non_sequence_text(write_file, lines):
    with pytest.raises(ValueError, match=r"access\.log"):
        read_sessions(write_file(lines))


@pytest.mark.parametrize(
    "text",
    [
        '"","V1","V2","V3"\n"1","news","tech","news"\n"2","tech",NA,NA',
        "T1;T2;T3\nnews;tech;news\ntech;;",
        '"t1" "t2" "t3"\n"a" "news" "tech" "news"\n"b" "tech" "%" "%"',
        "id,sex,cov1,cov2,a15,a16,a17,weight\n1,f,3,4,news,tech,news,0.5\n2,m,5,6,*,tech,%,0.7",
        "id,first,second,third\n1,news,tech,news\n2,tech,,",
        "id,time,state\n7,10,news\n7,1,news\n8,1,tech\n7,2,tech",
        "Weeks 1 to 3\nT3,T1,id,T2\nnews,news,1,tech\nNA,tech,2,NA",
        "who,,what\nid,position,state\n1,1,news\n1,2,tech\n1,3,news\n2,1,tech",
        "id,sequence\n1,news-tech-news\n2,tech",
        "user,path\nann,news > tech > news\nbob,tech",
        "news -> tech -> news\ntech",
        "u1,news > tech > news\nu2,tech",
        "news » tech » news\ntech",
        ",0,1,2\n0,news,tech,news\n1,tech,None,None",
        "0,1,2\nnews,tech,news\ntech,.,n/a",
        'id,sequence\n1,"(news,1)-(tech,1)-(news,1)"\n2,"(tech,1)"',
        'id,year,sequence\n1,1990,"news,tech,news"\n2,1991,tech',
        "id,pos,state\n1,T10,news\n1,T11,news\n1,T9,NA\n2,T1,tech\n1,T10.5,tech",
        "id,time,state\n1,9:58,news\n1,9:59,tech\n1,10:00,news\n2,9:00,tech",
        "user,visit,step,page\nu,1,1,news\nu,1,2,tech\nu,1,3,news\nu,2,1,tech",
        "news,tech,news\ntech,NA,NA",
        "@CONVERTED_FROM_TEXT\n@ITEM=1=news\n@ITEM=2=tech\n<0> 1 -1 <1> 2 1 -1 -2\n2 -1 -2",
        '"Session1","news","tech","news"\n"Session2","tech"',
        '"","Sequence"\n"[1]","news-tech-news"\n"[2]","*-tech"',
        '"Sequence"\n"news-tech-news"\n"tech"',
        '"","[1]","[2]","[3]"\n"[1]","news","tech","news"\n"[2]","tech","%","%"',
        '"","[1]","[2]","[3]"\n"1","(news,1)","(tech,1)","(news,1)"\n"2","(tech,1)",NA,NA',
        "(news,1)-(tech,1)-(news,1)\n(tech,1)",
        '"home" "a1" "a2" "a3"\n"1" "Bern, Jura" "news" "tech" "news"\n"2" "Uri, Zug" "tech" NA NA',
        "15,16,17\nnews,tech,news\ntech,,",
        "id,sequence,q1,q2\n1,news-tech-news,3,4\n2,tech,4,3",
        "id,q1,q2,page1,page2,page3\n1,3,3,news,tech,news\n2,4,3,tech,,",
        "path\nnews > tech > news\ntech",
        "id,path\n1,news > tech > news\n2,\n3,tech",
        "id,pages\n1,\"['news', 'tech', 'news']\"\n2,['tech']",
        'id,pages\n1,"{news,tech,news}"\n2,{tech}',
        'id,pages\n1,"news,tech,news"\n2,tech',
        "u1\tnews tech news\nu2\ttech",
        '{"s1": ["news", "tech", "news"], "s2": ["tech"]}',
        "user,path\nann,news > tech > news\nann,tech",
        "pid,n,state\n1,1,news\n1,2,tech\n1,3,news\n2,1,tech",
        "session,step,status,page,pages\n1,1,200,news,3\n1,2,200,tech,3\n1,3,200,news,3\n2,1,200,tech,1",
        "id,start,stop,state\n1,0,30,news\n1,30,45,tech\n1,45,90,news\n2,0,9,tech",
        '{"id": 1, "pages": ["news", "tech", "news"]}\n{"id": 2, "pages": ["tech"]}',
    ],
)
def test_read_sequences_parses_table_layout(write_file, text):
    assert read_sequences(write_file([text], "s.csv")).to_lists() == SESSIONS


def test_read_sequences_expands_spells_and_uses_states_option(write_file):
    spells = write_file(["id,begin,end,status", "1,1,2,a", "1,3,3,b", "2,1,1,b"])
    assert read_sequences(spells).to_lists() == [["a", "a", "b"], ["b"]]
    table = pd.DataFrame({"born": ["a", "b"], "x": [1, 2], "y": [2, None]})
    sessions = read_sequences(table, states=["x", "y"])
    assert sessions.to_lists() == [["1", "2"], ["2"]] and sessions.details.born.tolist() == ["a", "b"]


def test_read_sequences_expands_list_and_spell_cells():
    assert read_sequences(pd.DataFrame({"id": [1, 2], "pages": SESSIONS})).to_lists() == SESSIONS
    spells = pd.DataFrame({"id": [1], "sps": ["(full-time,2)-(school,1)"]})
    assert read_sequences(spells).to_lists() == [["full-time", "full-time", "school"]]


def test_unnumbered_column_with_the_same_states_requires_states_option(write_file):
    path = write_file(["session,Landing page,Page 2,Page 3", "1,news,tech,news", "2,tech,,"], "s.csv")
    with pytest.raises(ValueError, match="may hold the states") as raised:
        read_sequences(path)
    assert read_sequences(path, **dict(raised.value.options[:1])).to_lists() == SESSIONS


def test_mvad(shared):
    sessions = read_sessions(shared("log-samples/mvad-wide.csv.gz"))
    assert (len(sessions), set(sessions.lengths), len(sessions.categories)) == (712, {72}, 6)
    assert sessions.counts()["employment"].sum() == 22_937 and sessions.details.shape == (712, 14)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["on-air msn-news", "msn-news"], [["on-air", "msn-news"], ["msn-news"]]),
        (["on-air", "msn-news", "on-air"], [["on-air"], ["msn-news"], ["on-air"]]),
        (["home-list-item", "home-list"], [["home", "list", "item"], ["home", "list"]]),
        (["Home | Acme,Shop | Acme", "Home | Acme"], [["Home | Acme", "Shop | Acme"], ["Home | Acme"]]),
        (["id,T1,T2", "1,T,F", "2,F,T"], [["T", "F"], ["F", "T"]]),
        (["/my-a", "/my-b"], [["/my-a"], ["/my-b"]]),
        (["[1, 2]", '["a, b", "\\u00e9"]'], [["1", "2"], ["a, b", "é"]]),
    ],
)
def test_separator_inside_name_is_not_split(write_file, lines, expected):
    assert read_sequences(write_file(lines)).to_lists() == expected


def test_truncated_list_is_refused(write_file):
    with pytest.raises(ValueError, match="in place of a list"):
        read_sequences(write_file(['["a"]', '["a", "b']))


@pytest.mark.parametrize(
    "lines",
    [["path,count", "a > b,2", "b > a > a,1", "c > a,0", "Total,3"],
     [",path,visits", "0,a > b,2", "1,b > a > a,1"], ["Freq;T1;T2;T3", "2;a;b;", "1;b;a;a"],
     ["sequence,device,n", "a-b,phone,1", "a-b,desktop,1", "b-a-a,phone,1.0"]],
)  # fmt: skip
def test_frequency_column_repeats_sequences(write_file, lines):
    sessions = wb.read_sequences(write_file(lines, "paths.csv"))
    assert sessions.to_lists() == [["a", "b"], ["a", "b"], ["b", "a", "a"]] and len(sessions.counts()) == 3


def test_invalid_frequency_is_refused(write_file):
    for count, cause in ("0.5", "integer"), ("9000000000", "limit"):
        with pytest.raises(ValueError, match=cause):
            wb.read_sequences(write_file(["path,count", f"a > b,{count}", "b > a,1"], "paths.csv"))


def test_email_state_and_topic_become_other(write_file, tmp_path):
    sessions = wb.read_sessions(
        write_file(["news 10307 news"] * 20 + ["news /u/ann@example.org"], "visits.txt")
    )
    assert set(sessions.categories) == {"news", "10307", "other"}
    assert "@" not in wb.save_model(wb.MarkovMixture(1).fit(sessions), tmp_path / "m.json").read_text()
    rows = [f"u{n},{page},1" for n in range(20) for page in ("news", f"user{n}@example.org")]
    counts = wb.read_counts(write_file(["user,page,count", *rows], "counts.csv"))
    assert counts.sum().to_dict() == {"news": 20, "other": 20}


def test_quoted_newline_does_not_start_session(write_file):
    lines = ["id,note,T1,T2,T3", '1,"called', 'twice",news,tech,news', "2,,tech,,"]
    assert wb.read_sequences(write_file(lines, "wide.csv")).to_lists() == SESSIONS
    with pytest.raises(ValueError, match=r"line 2 .* quote is not closed"):
        wb.read_sequences(write_file([lines[0], '1,"called,news,tech,news', lines[3]], "wide.csv"))


@pytest.mark.parametrize("header", ["id,from,to,status", "id,start,stop,state", "id,from,until,status"])
def test_spell_column_synonyms(write_file, header):
    assert read_sequences(write_file([header, "1,1,2,a", "1,3,3,b"])).to_lists() == [["a", "a", "b"]]


def test_float_states_become_integers(write_file):
    assert read_sequences(write_file([",0,1,2", "0,1,2.0,1.0", "1,2,,"])).to_lists() == [
        ["1", "2", "1"],
        ["2"],
    ]


def test_write_sequences_refuses_binary_suffix(tmp_path):
    with pytest.raises(ValueError, match="as text"):
        write_sequences(Sessions.from_lists(SESSIONS), tmp_path / "s.xlsx")


@pytest.mark.parametrize(
    "text", ['"","Sequence"\n"1","news-tech-news"\n"2","tech"', "path,count\nnews > tech > news,1\ntech,1"]
)
def test_read_sessions_accepts_sequence_column(write_file, text):
    assert read_sessions(write_file([text], "s.csv")).to_lists() == SESSIONS


def list_views(sessions):
    """Return the visitor, position and state of each view, by session."""
    indices, visitors = sessions.visitors()
    positions = iter(sessions.positions)
    return [
        [(str(visitors[index]), next(positions), state) for state in states]
        for index, states in zip(indices, sessions.to_lists(), strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("id,Dec.99,Jan.00,Feb.00\nu,a,NA,b\nv,,b,a", ["Dec.99", "Jan.00", "Feb.00"]),
        ("id,T10,T9,T11\nu,,a,b\nv,b,,a", ["T9", "T10", "T11"]),
        ("id,wave,state\nv,3,a\nu,1,a\nu,3,b\nv,2,b", ["1", "2", "3"]),
        (
            "id,year,month,state\nu,2020,12,a\nu,2021,2,b\nv,2021,1,b\nv,2021,2,a",
            ["2020-12", "2021-1", "2021-2"],
        ),
        (
            "id,quarter,state\nu,Q2 2021,b\nu,Q4 2020,a\nv,Q1 2021,b\nv,Q2 2021,a",
            ["Q4 2020", "Q1 2021", "Q2 2021"],
        ),
        ("id,time,state\nu,pre,a\nu,mid,NA\nu,post,b\nv,mid,b\nv,post,a", ["pre", "mid", "post"]),
        ("id,begin,end,state\nu,5,5,a\nu,7,7,b\nv,6,6,b\nv,7,7,a", ["5", "6", "7"]),
        ("id,sequence\nu,a > * > b\nv,* > b > a", ["1", "2", "3"]),
    ],
)
def test_pieces_keep_positions_and_visitor(write_file, tmp_path, text, labels):
    first, second, third = labels
    expected = [[("u", first, "a")], [("u", third, "b")], [("v", second, "b"), ("v", third, "a")]]
    sessions = read_sequences(write_file([text], "s.csv"))
    assert sorted(list_views(sessions), key=lambda views: views[0][0]) == expected
    assert list(sessions.positions.categories) == labels
    for layout in "wide", "long":
        restored = read_sequences(write_sequences(sessions, tmp_path / f"{layout}.csv", layout))
        assert list_views(restored) == list_views(sessions)
        assert list(restored.positions.categories) == labels


@pytest.mark.parametrize(
    "text", ["a b\nb a", "id,time,state\nu,1,a\nu,50,b\nv,7,b\nv,90,a\nw,20,a\nw,70,b", "id,state\nu,a\nu,b"]
)
def test_events_have_no_positions(write_file, text):
    assert read_sequences(write_file([text], "s.csv")).positions is None
