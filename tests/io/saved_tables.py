"""Simulated sequence and count tables as people, Windows, R and spreadsheets save them, with their content.

Each entry is (files, expected). `files` is one file's text, a DataFrame, or a dict by file name, where the
value for a workbook is a dict of worksheets.
"""

import json
import random

import pandas as pd

GENERATOR = random.Random(4)
STATES = ["school", "job", "home", "training"]
TRUTH = {101 + index: GENERATOR.choices(STATES, k=6) for index in range(12)}
PANEL = list(TRUTH.values())
LONG = pd.DataFrame(
    [(person, wave, state) for person, states in TRUTH.items() for wave, state in enumerate(states, 1)],
    columns=["id", "wave", "state"],
)
WIDE = pd.DataFrame(PANEL, pd.Index(TRUTH, name="id"), [f"T{wave}" for wave in range(1, 7)]).reset_index()
STEPS = list(WIDE.columns[1:])
WITH_GAP = [PANEL[0][:2], PANEL[0][3:], *PANEL[1:]]
HALVES = [half for states in PANEL for half in (states[:3], states[3:])]

TOPICS = ["news", "sport", "weather", "shop"]
COUNTS = pd.DataFrame(
    [GENERATOR.choices(range(9), k=4) for _ in range(25)], pd.Index(range(501, 526), name="user"), TOPICS
)
VISITS = COUNTS.reset_index()
TRIPLES = VISITS.melt("user", var_name="topic", value_name="count")
TOTALS = COUNTS.rename(index=str).to_dict("index")


def to_csv(table, **options):
    return table.to_csv(**{"index": False} | options)


def to_excel_csv(table):
    return "\ufeff" + to_csv(table, sep=";", decimal=",", lineterminator="\r\n")


def to_r_csv(table):
    return table.set_axis(map(str, range(1, len(table) + 1))).to_csv(quoting=2, na_rep="NA")


def to_r_table(table):
    return to_r_csv(table).replace(",", " ").removeprefix('"" ')


def shuffle(table):
    return table.sample(frac=1, random_state=1)


def label_waves(name, labels):
    """Return `LONG` with `labels` under `name` in place of its waves."""
    return LONG.assign(wave=list(labels) * len(TRUTH)).rename(columns={"wave": name})


def label_steps(labels):
    return WIDE.set_axis(["id", *labels], axis="columns")


def draw(values, count):
    return GENERATOR.choices(values, k=count)


MONTH_STARTS = pd.date_range("2023-10-01", periods=6, freq="MS")
WITHOUT_ROW = LONG.drop(2)
BLANK_IDS = LONG.assign(id=LONG["id"].astype(str).mask(LONG["id"].duplicated()))
PATHS = pd.DataFrame({"path": ["a > b", "b > a > c", "c"], "count": [1200, 30, 4]})
REPEATED_PATHS = [["a", "b"]] * 1200 + [["b", "a", "c"]] * 30 + [["c"]] * 4

SEQUENCE_TABLES = {
    "long, German Excel": (to_excel_csv(LONG.set_axis(["Person", "Welle", "Zustand"], axis=1)), PANEL),
    "long, German, shuffled": (
        to_excel_csv(shuffle(LONG).set_axis(["Nr", "Welle", "Zustand"], axis=1)),
        PANEL,
    ),
    "long, French, absent row": (
        to_excel_csv(WITHOUT_ROW.set_axis(["ident", "vague", "état"], axis=1)),
        WITH_GAP,
    ),
    "long, R row names": (to_r_csv(shuffle(LONG)), PANEL),
    "long, write.table": (to_r_table(LONG), PANEL),
    "long, pandas index": (shuffle(LONG).to_csv(), PANEL),
    "long, melted": (to_csv(WIDE.melt("id")), PANEL),
    "long, melted and sorted by value": (to_csv(WIDE.melt("id").sort_values("value")), PANEL),
    "long, pivot_longer": (to_r_csv(label_waves("name", STEPS).rename(columns={"state": "value"})), PANEL),
    "long, dropna": (WITHOUT_ROW, WITH_GAP),
    "long, Stata": (
        to_csv(shuffle(label_waves("syear", range(2001, 2007))).rename(columns={"id": "pid"})),
        PANEL,
    ),
    "long, age": (to_csv(shuffle(label_waves("age", range(15, 21)))), PANEL),
    "long, YYYYMM": (to_csv(shuffle(label_waves("month", MONTH_STARTS.strftime("%Y%m")))), PANEL),
    "long, Stata months": (
        to_csv(shuffle(label_waves("month", [f"{d.year}m{d.month}" for d in MONTH_STARTS]))),
        PANEL,
    ),
    "long, Excel months": (
        to_excel_csv(shuffle(label_waves("Month", MONTH_STARTS.strftime("%b-%y")))),
        PANEL,
    ),
    "long, day first": (
        to_excel_csv(shuffle(label_waves("Datum", MONTH_STARTS.strftime("%d.%m.%Y")))),
        PANEL,
    ),
    "long, weekdays sorted": (
        to_csv(label_waves("day", "Mon Tue Wed Thu Fri Sat".split()).sort_values(["id", "day"])),
        PANEL,
    ),
    "long, terms sorted": (
        to_csv(
            label_waves(
                "term", [f"{s} {y}" for y in (2020, 2021, 2022) for s in ("Spring", "Fall")]
            ).sort_values(["id", "term"])
        ),
        PANEL,
    ),
    "long, weeks sorted as text": (
        to_csv(label_waves("week", [f"Week {n}" for n in range(7, 13)]).sort_values(["id", "week"])),
        PANEL,
    ),
    "long, school years": (
        to_csv(shuffle(label_waves("year", [f"{y}/{y - 1999}" for y in range(2014, 2020)]))),
        PANEL,
    ),
    "long, newest first": (to_csv(label_waves("created", MONTH_STARTS)[::-1]), PANEL),
    "long, year and semester": (
        to_csv(shuffle(label_waves("year", [1, 1, 2, 2, 3, 3]).assign(semester=[1, 2] * 36))),
        PANEL,
    ),
    "long, merged id cells": (to_excel_csv(BLANK_IDS), PANEL),
    "long, country first": (
        to_csv(
            LONG.rename(columns={"id": "pid"}).assign(country=LONG["id"] % 2)[
                ["country", "pid", "wave", "state"]
            ]
        ),
        PANEL,
    ),
    "long, two people in a household": (
        to_csv(label_waves("date", MONTH_STARTS).assign(id=LONG["id"] // 2, who=LONG["id"] % 2)),
        PANEL,
    ),
    "long, row id and person": (
        to_csv(LONG.rename(columns={"id": "person_id"}).rename_axis("id").reset_index()),
        PANEL,
    ),
    "long, row id and unknown person": (
        to_csv(LONG.rename(columns={"id": "Kunde"}).rename_axis("id").reset_index()),
        PANEL,
    ),
    "long, with attributes": (
        to_csv(LONG.assign(sex=LONG["id"] % 2, income=draw(range(900, 4000), 72), weight=1.5)),
        PANEL,
    ),
    "long, US state beside activity": (
        to_csv(
            LONG.rename(columns={"state": "activity"}).assign(state=(LONG["id"] % 2).map({0: "NY", 1: "TX"}))
        ),
        PANEL,
    ),
    "long, US state beside unknown states": (
        to_csv(
            LONG.rename(columns={"state": "empstat"}).assign(state=(LONG["id"] % 2).map({0: "NY", 1: "TX"}))
        ),
        PANEL,
    ),
    "long, visits numbered per user": (
        to_csv(
            label_waves("timestamp", MONTH_STARTS)
            .rename(columns={"id": "user"})
            .assign(visit_no=[1, 1, 1, 2, 2, 2] * 12)
        ),
        HALVES,
    ),
    "long, a file per wave": ({f"wave{n}.csv": to_csv(part) for n, part in LONG.groupby("wave")}, PANEL),
    "long, a file per wave without its column": (
        {f"wave{n}.csv": to_csv(part[["id", "state"]]) for n, part in LONG.groupby("wave")},
        PANEL,
    ),
    "long, split over worksheets": ({"book.xlsx": {"Sheet1": LONG[:40], "Sheet2": LONG[40:]}}, PANEL),
    "long, with a codebook": (
        {"book.xlsx": {"data": LONG, "codes": pd.DataFrame({"code": range(4), "label": STATES})}},
        PANEL,
    ),
    "long, overlapping exports": (
        {"a.csv": to_csv(LONG[LONG["wave"] < 5]), "b.csv": to_csv(LONG[LONG["wave"] > 3])},
        PANEL,
    ),
    "long, concatenated": (to_excel_csv(LONG[:40]) + to_excel_csv(LONG[40:]), PANEL),
    "long, duplicated rows": (to_csv(pd.concat([label_waves("date", MONTH_STARTS)] * 2)), PANEL),
    "long, SPSS missing code": (
        to_csv(LONG.assign(state=LONG["state"].mask(LONG.index == 2, "#NULL!"))),
        WITH_GAP,
    ),
    "long, sep line": ("sep=;\r\n" + to_excel_csv(LONG)[1:], PANEL),
    "long, psql": (to_csv(LONG, sep="|").replace("\n", "\n---+----+-----\n", 1) + "(72 rows)\n", PANEL),
    "wide, title and note": (
        "Panel study;;;;;;\r\n;;;;;;\r\n" + to_excel_csv(WIDE)[1:] + ";;;;;;\r\nSource: own survey;;;;;;\r\n",
        PANEL,
    ),
    "wide, offset by a column": ("".join(f";{line}\n" for line in to_csv(WIDE, sep=";").splitlines()), PANEL),
    "wide, years from R": (to_r_csv(label_steps(f"X{year}" for year in range(2001, 2007))), PANEL),
    "wide, years and names": (
        to_csv(label_steps(range(2001, 2007)).assign(id=list("ABCDEFGHIJKL")).rename(columns={"id": "Name"})),
        PANEL,
    ),
    "wide, German months": (to_excel_csv(label_steps("Okt Nov Dez Jan Feb Mär".split())), PANEL),
    "wide, German months and years": (
        to_excel_csv(label_steps(["Okt 23", "Nov 23", "Dez 23", "Jan 24", "Feb 24", "Mrz 24"])),
        PANEL,
    ),
    "wide, dates in a workbook": ({"book.xlsx": {"data": label_steps(MONTH_STARTS)}}, PANEL),
    "wide, times of day": (
        to_csv(label_steps(["22:00", "23:00", "00:00", "01:00", "02:00", "03:00"])),
        PANEL,
    ),
    "wide, baseline": (to_csv(label_steps(["baseline", *(f"fu{n}" for n in range(1, 6))])), PANEL),
    "wide, pivot sorted as text": (
        to_csv(label_steps(f"week_{n}" for n in range(7, 13)).sort_index(axis=1)),
        PANEL,
    ),
    "wide, reshape with two variables": (
        to_r_csv(
            label_steps(f"state.{n}" for n in range(1, 7)).assign(
                **{f"income.{n}": draw(range(900), 12) for n in range(1, 7)}
            )
        ),
        PANEL,
    ),
    "wide, pandas column levels": (LONG.set_index(["id", "wave"]).unstack().to_csv(), PANEL),
    "wide, ids with #": (to_csv(WIDE.assign(id="#" + WIDE["id"].astype(str))), PANEL),
    "wide, transposed": (WIDE.set_index("id").T.add_prefix("P").rename_axis("wave").to_csv(), PANEL),
    "wide, split over worksheets": (
        {"book.xlsx": {"2023": WIDE[["id", *STEPS[:3]]], "2024": WIDE[["id", *STEPS[3:]]]}},
        PANEL,
    ),
    "wide, Qualtrics": (
        to_csv(WIDE).replace(
            "\n", "\nResponse ID," + ",".join(f"What did you do in year {n}?" for n in range(6)) + "\n", 1
        ),
        PANEL,
    ),
    "paths, Analytics export": (
        "# ----\n# All Web Site Data\n# 20240101-20240131\n# ----\n\nMCF Channel Grouping Path,Conversions\n"
        + 'a > b,"1,200"\nb > a > c,30\nc,4\n,"1,234"\n',
        REPEATED_PATHS,
    ),
    "paths, ranked with share": (
        to_excel_csv(
            PATHS.assign(Rank=[1, 2, 3], share=[0.97, 0.02, 0.01])[["Rank", "path", "count", "share"]]
        ),
        REPEATED_PATHS,
    ),
    "paths, unknown count first": (
        to_csv(PATHS[["count", "path"]].rename(columns={"count": "Anzahl"})),
        REPEATED_PATHS,
    ),
    "paths, table() in R": (to_r_csv(PATHS.set_axis(["Var1", "Freq"], axis=1)), REPEATED_PATHS),
    "paths, string_agg": (
        to_csv(pd.DataFrame({"user_id": list(TRUTH), "string_agg": map(", ".join, PANEL)})),
        PANEL,
    ),
    "paths, R vectors": (
        to_r_csv(
            pd.DataFrame({"id": list(TRUTH), "sequence": ['c("' + '", "'.join(s) + '")' for s in PANEL]})
        ),
        PANEL,
    ),
    "paths, NumPy arrays": (
        to_csv(LONG.groupby("id")["state"].apply(lambda s: s.to_numpy(str)).reset_index()),
        PANEL,
    ),
}

COUNT_TABLES = {
    "wide, zip code": (to_csv(VISITS.assign(zip_code=draw(range(10115, 99999), 25))), TOTALS),
    "wide, German age": (to_excel_csv(VISITS.assign(Alter=draw(range(18, 70), 25))), TOTALS),
    "wide, coded sex": (to_excel_csv(VISITS.assign(Geschlecht=draw([1, 2], 25))), TOTALS),
    "wide, children": (to_csv(VISITS.assign(household_size=draw(range(1, 6), 25))), TOTALS),
    "wide, booleans": (VISITS.assign(subscriber=draw([True, False], 25)), TOTALS),
    "wide, country": (to_csv(VISITS.assign(country=draw(["IT", "DE"], 25))), TOTALS),
    "wide, income with zeros": (to_csv(VISITS.assign(spend=draw([0, 0, 12000, 45000, 830], 25))), TOTALS),
    "wide, crosstab margins": (
        pd.crosstab(
            TRIPLES["user"], TRIPLES["topic"], TRIPLES["count"], aggfunc="sum", margins=True
        ).to_csv(),
        TOTALS,
    ),
    "wide, addmargins": (
        COUNTS.assign(Sum=COUNTS.sum(axis=1))
        .pipe(lambda t: pd.concat([t, t.sum().to_frame("Sum").T]))
        .to_csv(quoting=2),
        TOTALS,
    ),
    "wide, Hungarian totals": (
        COUNTS.assign(Összesen=COUNTS.sum(axis=1))
        .pipe(lambda t: pd.concat([t, t.sum().to_frame("Összesen").T]))
        .to_csv(),
        TOTALS,
    ),
    "wide, pivot table": (
        "Sum of count,Column Labels,,,\n" + to_csv(VISITS.rename(columns={"user": "Row Labels"})),
        TOTALS,
    ),
    "wide, pivot table with blanks": (to_csv(VISITS.assign(**{"(blank)": None})) + "(blank),,,,,\n", TOTALS),
    "wide, pandas column levels": (TRIPLES.set_index(["user", "topic"]).unstack().to_csv(), TOTALS),
    "wide, write.table": (
        COUNTS.rename(index=str).to_csv(sep=" ", quoting=2).removeprefix('"user" '),
        TOTALS,
    ),
    "wide, R row names and unknown ids": (to_r_csv(VISITS.rename(columns={"user": "Kunde"})), TOTALS),
    "wide, id last": (to_csv(VISITS[[*TOPICS, "user"]].rename(columns={"user": "Matrikelnummer"})), TOTALS),
    "wide, transposed": (COUNTS.T.rename_axis("topic").to_csv(), TOTALS),
    "wide, dashes for zero": (to_excel_csv(VISITS.replace(0, " -   ")), TOTALS),
    "wide, summary worksheet": (
        {
            "book.xlsx": {
                "data": VISITS,
                "summary": COUNTS.sum().rename_axis("topic").reset_index(name="visits"),
            }
        },
        TOTALS,
    ),
    "wide, two notes": (to_csv(VISITS) + ",,,,\nSource: Matomo,,,,\nExported,2024,,,\n", TOTALS),
    "wide, row of maxima": (
        to_csv(pd.concat([VISITS, COUNTS.max().to_frame().T.assign(user="Max")])),
        TOTALS,
    ),
    "long, table() in R": (to_r_csv(TRIPLES.set_axis(["Var1", "Var2", "Freq"], axis=1)), TOTALS),
    "long, melted": (to_csv(VISITS.melt("user")), TOTALS),
    "long, SQL": (to_csv(TRIPLES.set_axis(["user_id", "section", "count(*)"], axis=1), sep="\t"), TOTALS),
    "long, groupby size": (to_csv(TRIPLES.set_axis(["user", "topic", "0"], axis=1)), TOTALS),
    "long, topic first": (
        to_excel_csv(TRIPLES[["topic", "user", "count"]].set_axis(["Rubrik", "Kunde", "Anzahl"], axis=1)),
        TOTALS,
    ),
    "long, no header": (to_csv(TRIPLES, header=False), TOTALS),
    "long, with seconds": (to_csv(TRIPLES.assign(seconds=draw(range(500), 100))), TOTALS),
    "long, unknown count by month": (
        to_csv(TRIPLES.rename(columns={"count": "Aufrufe"}).assign(Monat="2024-03")),
        TOTALS,
    ),
    "long, events with age": (
        to_csv(TRIPLES.loc[TRIPLES.index.repeat(TRIPLES["count"]), ["user", "topic"]].assign(age=30)),
        TOTALS,
    ),
    "long, events with value": (
        to_csv(TRIPLES.loc[TRIPLES.index.repeat(TRIPLES["count"]), ["user", "topic"]].assign(value=5)),
        TOTALS,
    ),
    "long, subtotals": (
        to_csv(
            pd.concat(
                [
                    TRIPLES,
                    COUNTS.sum(axis=1)
                    .reset_index(name="count")
                    .assign(user=lambda t: t["user"].astype(str) + " Total"),
                ]
            )
        ),
        TOTALS,
    ),
    "long, all topics row": (
        to_csv(pd.concat([TRIPLES, COUNTS.sum(axis=1).reset_index(name="count").assign(topic="All")])),
        TOTALS,
    ),
}


TIMESTAMPS = pd.concat(
    [
        pd.Series(
            pd.Timestamp("2024-03-01 09:00")
            + pd.to_timedelta(sorted(GENERATOR.sample(range(90000), 6)), unit="s")
        )
        for _ in TRUTH
    ]
).to_numpy()
EVENTS = LONG.assign(wave=TIMESTAMPS).set_axis(["session_id", "timestamp", "page"], axis=1)
STATE_CODES = {state: str(code) for code, state in enumerate(STATES, 1)}
CODED_PANEL = [[STATE_CODES[state] for state in states] for states in PANEL]
SEQUENCE_TABLES |= {
    "events with dwell and device": (
        to_csv(
            shuffle(
                EVENTS.assign(dwell=draw(range(300), 72), device=(LONG.id % 2).map({0: "phone", 1: "pc"}))
            )
        ),
        PANEL,
    ),
    "events with referrer and title": (
        to_csv(EVENTS.assign(referrer=draw(["google", "direct"], 72), title=EVENTS.page.str.upper())),
        PANEL,
    ),
    "events epoch ms": (
        to_csv(shuffle(EVENTS.assign(timestamp=EVENTS.timestamp.astype("int64") // 1000))),
        PANEL,
    ),
    "events US dates": (
        to_csv(
            shuffle(
                EVENTS.assign(
                    timestamp=(EVENTS.timestamp + pd.Timedelta(days=20)).dt.strftime("%m/%d/%Y %I:%M:%S %p")
                )
            )
        ),
        PANEL,
    ),
    "events date and time columns": (
        to_excel_csv(
            shuffle(
                EVENTS.assign(
                    Datum=EVENTS.timestamp.dt.strftime("%Y-%m-%d"),
                    Uhrzeit=EVENTS.timestamp.dt.strftime("%H:%M:%S"),
                ).drop(columns="timestamp")
            )
        ),
        PANEL,
    ),
    "events time before date": (
        to_csv(
            shuffle(
                EVENTS.assign(
                    time=EVENTS.timestamp.dt.strftime("%H:%M:%S"), date=EVENTS.timestamp.dt.strftime("%Y%m%d")
                ).drop(columns="timestamp")
            )
        ),
        PANEL,
    ),
    "events unknown clock, numeric date": (
        to_csv(
            shuffle(
                EVENTS.assign(
                    heure=EVENTS.timestamp.dt.strftime("%H:%M:%S"), jour=EVENTS.timestamp.dt.day
                ).drop(columns="timestamp")
            )
        ),
        PANEL,
    ),
    "events with a product rank": (to_csv(EVENTS.assign(rank=GENERATOR.sample(range(1000), 72))), PANEL),
    "events in a frame": (shuffle(EVENTS), PANEL),
    "events no order, with price": (
        to_csv(EVENTS.drop(columns="timestamp").assign(price=draw([0, 5, 10], 72))),
        PANEL,
    ),
    "bupaR": (
        to_r_csv(
            EVENTS.set_axis(["patient", "complete_time", "handling"], axis=1).assign(
                employee=draw(["r1", "r2"], 72)
            )
        ),
        PANEL,
    ),
    "disco": (
        to_csv(
            EVENTS.set_axis(["Case ID", "Start Timestamp", "Activity"], axis=1).assign(
                **{
                    "Complete Timestamp": EVENTS.timestamp + pd.Timedelta("1s"),
                    "Resource": draw(["Ann", "Bo"], 72),
                }
            )
        ),
        PANEL,
    ),
    "xes lifecycle": (
        to_csv(
            pd.concat(
                [
                    EVENTS.assign(t="start"),
                    EVENTS.assign(t="complete", timestamp=EVENTS.timestamp + pd.Timedelta("1ms")),
                ]
            ).set_axis(
                ["case:concept:name", "time:timestamp", "concept:name", "lifecycle:transition"], axis=1
            )
        ),
        [[state for state in states for _ in "ab"] for states in PANEL],
    ),
    "msm": (
        to_r_csv(
            LONG.assign(
                wave=[round(w + GENERATOR.random() * 0.8, 3) for w in LONG.wave],
                state=LONG.state.map(STATE_CODES).astype(int),
                age=50,
            ).set_axis(["PTNUM", "years", "state", "age"], axis=1)
        ),
        CODED_PANEL,
    ),
    "clinical visits": (to_csv(LONG.set_axis(["subject", "visit", "state"], axis=1)), PANEL),
    "numeric long unknown": (
        to_csv(LONG.assign(state=LONG.state.map(STATE_CODES)).set_axis(["pid", "t", "y"], axis=1)),
        CODED_PANEL,
    ),
    "biennial": (to_csv(shuffle(label_waves("year", range(2000, 2012, 2)).drop(2))), WITH_GAP),
    "float waves": (to_csv(WITHOUT_ROW.astype({"wave": float, "id": float})), WITH_GAP),
    "zero-based step": (
        to_csv(shuffle(LONG.assign(wave=LONG.wave - 1).rename(columns={"wave": "Step No."}))),
        PANEL,
    ),
    "iso weeks": (
        to_csv(
            shuffle(
                label_waves("week", ["2023-W50", "2023-W51", "2023-W52", "2024-W01", "2024-W02", "2024-W03"])
            )
        ),
        PANEL,
    ),
    "week numbers over new year": (to_csv(label_waves("week", [50, 51, 52, 1, 2, 3])), PANEL),
    "month numbers academic": (to_csv(label_waves("month", [9, 10, 11, 12, 1, 2])), PANEL),
    "quarters short": (
        to_csv(label_waves("quarter", ["Q3-22", "Q4-22", "Q1-23", "Q2-23", "Q3-23", "Q4-23"])),
        PANEL,
    ),
    "roman": (to_csv(label_waves("wave", "I II III IV V VI".split())), PANEL),
    "diary over midnight": (
        to_csv(label_waves("time", ["22:00", "23:00", "00:00", "01:00", "02:00", "03:00"])),
        PANEL,
    ),
    "birth year and step unknown": (
        to_csv(shuffle(LONG.rename(columns={"wave": "nr"}).assign(year=1990))),
        PANEL,
    ),
    "spells with duration": (
        to_csv(pd.DataFrame({"id": [1, 1, 2], "state": list("aba"), "dur": [2, 1, 3]})),
        [list("aab"), list("aaa")],
    ),
    "spells in years": (
        to_csv(
            pd.DataFrame(
                {
                    "id": [1, 1, 2],
                    "start_year": [2001, 2003, 2001],
                    "end_year": [2002, 2003, 2003],
                    "state": list("aba"),
                }
            )
        ),
        [list("aab"), list("aaa")],
    ),
    "spells TraMineR": (
        to_r_csv(
            pd.DataFrame(
                {
                    "id": [1, 1, 2],
                    "index": [1, 2, 1],
                    "from": [1, 3, 1],
                    "until": [2, 3, 3],
                    "status": list("aba"),
                }
            )
        ),
        [list("aab"), list("aaa")],
    ),
    "trailing spaces": (to_csv(LONG).replace(",", " , "), PANEL),
    "dummies long": (to_csv(pd.get_dummies(LONG, columns=["state"], dtype=int)), PANEL),
    "wide numeric with covariates": (
        to_csv(WIDE.replace(STATE_CODES).assign(sex=draw([1, 2], 12), age=draw(range(20, 60), 12))),
        CODED_PANEL,
    ),
    "wide status column": (to_csv(WIDE.assign(status=draw(["active", "left"], 12), rank=range(12))), PANEL),
    "wide with date": (to_csv(WIDE.assign(date="2024-03-01", n=6)), PANEL),
    "wide no id covariate first": (
        to_csv(WIDE.drop(columns="id").assign(age=draw(range(20, 60), 12))[["age", *STEPS]]),
        PANEL,
    ),
    "wide month full": (
        to_csv(label_steps("September October November December January February".split())),
        PANEL,
    ),
    "wide month numbers": (to_csv(label_steps(["m9", "m10", "m11", "m12", "m1", "m2"])), PANEL),
    "wide year_month": (
        to_csv(label_steps(["s_2023_11", "s_2023_12", "s_2024_1", "s_2024_2", "s_2024_3", "s_2024_4"])),
        PANEL,
    ),
    "wide ordinals": (
        to_csv(label_steps(["1st page", "2nd page", "3rd page", "4th page", "5th page", "6th page"])),
        PANEL,
    ),
    "wide GA": (
        to_csv(
            label_steps(
                ["Landing Page", "Second Page", "Third Page", "Fourth Page", "Fifth Page", "Exit Page"]
            )
        ),
        PANEL,
    ),
    "wide weekdays": (
        to_csv(label_steps("Mon Tue Wed Thu Fri Sat".split()).assign(sex=draw("mf", 12))),
        PANEL,
    ),
    "wide two-digit years": (to_csv(label_steps(["y97", "y98", "y99", "y00", "y01", "y02"])), PANEL),
    "wide Unnamed": (to_csv(label_steps(["path", *[""] * 5])), PANEL),
    "wide total row": (to_csv(WIDE) + "Total,12,12,12,12,12,12\n", PANEL),
    "wide tab utf": ("\ufeff" + to_csv(WIDE, sep="\t", lineterminator="\r\n"), PANEL),
    "lines with names": (
        "".join(
            f"{n}: {' '.join(states)}\n"
            for n, states in zip("Ann Bo Cy Di Ed Fay Gus Hal Ida Jo Kim Lu".split(), PANEL, strict=False)
        ),
        PANEL,
    ),
    "json columns": (json.dumps(LONG.to_dict("list")), PANEL),
    "json pandas default": (LONG.to_json(), PANEL),
}
VIEWS = TRIPLES.loc[TRIPLES.index.repeat(TRIPLES["count"]), ["user", "topic"]].reset_index(drop=True)


def to_records(table):
    return table.rename(index=str).to_dict("index")


WITH_HOME = COUNTS.assign(home=draw(range(1, 20), 25))
LARGE_COUNTS = COUNTS * 400 + 50
COUNT_TABLES |= {
    "plain": (to_excel_csv(VISITS), TOTALS),
    "everyone sees home": (WITH_HOME.to_csv(), to_records(WITH_HOME)),
    "large counts": (LARGE_COUNTS.to_csv(), to_records(LARGE_COUNTS)),
    "thousands": (LARGE_COUNTS.map("{:,}".format).to_csv(), to_records(LARGE_COUNTS)),
    "floats": (COUNTS.replace(0, float("nan")).to_csv(), TOTALS),
    "dummy female": (to_csv(VISITS.assign(weiblich=draw([0, 1], 25))), TOTALS),
    "premium flag": (to_csv(VISITS.assign(premium=draw([0, 1], 25))), TOTALS),
    "tenure": (to_csv(VISITS.assign(tenure_months=draw(range(0, 40), 25))), TOTALS),
    "age with missing": (to_csv(VISITS.assign(Alter=[*draw([None, *range(18, 25)], 24), None])), TOTALS),
    "birth year": (to_csv(VISITS.assign(born=draw(range(1950, 2005), 25))), TOTALS),
    "date as number": (to_csv(VISITS.assign(date=20240301)), TOTALS),
    "by month": (
        to_csv(pd.concat([VISITS.assign(month="Jan"), (VISITS * 0).assign(user=VISITS.user, month="Feb")])),
        TOTALS,
    ),
    "name and id": (to_csv(VISITS.assign(name=[f"P {i}" for i in range(25)])), TOTALS),
    "total first row": (
        to_csv(pd.concat([COUNTS.sum().to_frame().T.assign(user="All users")[VISITS.columns], VISITS])),
        TOTALS,
    ),
    "two header rows": (",Editorial,,Service,\n" + to_csv(VISITS), TOTALS),
    "long with zero and date": (to_csv(TRIPLES.assign(date="2024-03-01")), TOTALS),
    "long events with id": (to_csv(VIEWS.rename_axis("id").reset_index()), TOTALS),
    "long events unknown user, row id": (
        to_csv(VIEWS.rename(columns={"user": "Kunde"}).rename_axis("id").reset_index()),
        TOTALS,
    ),
    "long with country first": (
        to_csv(
            TRIPLES.rename(columns={"user": "pid"}).assign(country=draw("ab", 100))[
                ["country", "pid", "topic", "count"]
            ]
        ),
        TOTALS,
    ),
    "long GA": (
        "# ---\n# Explore\n# ---\n\n"
        + to_csv(TRIPLES.set_axis(["App-instance ID", "Content group", "Views"], axis=1)),
        TOTALS,
    ),
    "long rating": (to_csv(TRIPLES.set_axis(["userId", "movie", "stars"], axis=1)), None),
    "long two measures": (to_csv(TRIPLES.rename(columns={"count": "pageviews"}).assign(visits=1)), TOTALS),
    "long n_distinct": (to_r_csv(TRIPLES.rename(columns={"count": "n"})), TOTALS),
    "no ids in two files": (
        {"a.csv": to_csv(pd.concat([COUNTS])), "b.csv": to_csv(COUNTS[::-1])},
        {str(i + 1): r for i, r in enumerate([*TOTALS.values(), *list(TOTALS.values())[::-1]])},
    ),
}


def save_files(files, directory):
    """Write `files` to `directory`, and return the source to read."""
    if isinstance(files, pd.DataFrame):
        return files
    for name, content in ({"table.csv": files} if isinstance(files, str) else files).items():
        if isinstance(content, str):
            (directory / name).write_bytes(content.encode())
            continue
        with pd.ExcelWriter(directory / name) as workbook:
            for sheet_name, sheet in content.items():
                sheet.to_excel(workbook, sheet_name=sheet_name, index=False)
    return directory
