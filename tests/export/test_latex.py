import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import workbench as wb

SPECIAL_TEXTS = [
    "[first]",
    "*star",
    r"\input{x} 5% & $_#^~",
    "<a|b>",
    "Müller ąþ ß",
    "новости 新闻 🙂",
    "a\n\nb\x00",
    "“it’s” – 5 € — £",
    "χ² ≤ α → ●",
]


def save_latex(table, tmp_path, caption=""):
    return wb.save_table(table, tmp_path / "t.tex", caption).read_text("utf-8")


def parse_cells(text):
    rows = re.search(r"\\midrule\n(.*?)\\bottomrule", text, re.DOTALL)[1].splitlines()
    return [row.removesuffix(r" \\").split(" & ") for row in rows]


def test_latex_escapes_text_and_appends_source_to_caption(tmp_path):
    table = pd.DataFrame({"χ²": [1234.5], "a_b": [r"\input{x} 5% & more"]})
    table.attrs["source"] = "simulated my_log"
    text = save_latex(table, tmp_path, "K = 3.")
    assert r"\caption{K = 3. Data: simulated my\_log}" in text and r"5\% \& more" in text
    assert r"\input" not in text and text.isascii()
    assert r"$\chi$$^2$ & a\_b \\" in text.splitlines()


def test_latex_precision_is_uniform_per_column_and_per_matrix(tmp_path):
    mixed = pd.DataFrame({"n": [1200, 3], "bits": [2.5, -0.012345], "bic": [91234.56, np.nan]})
    assert parse_cells(save_latex(mixed, tmp_path)) == [["1,200", "2.500", "91,235"], ["3", "$-$0.012", ""]]
    matrix = pd.DataFrame({"a": [1200.25, 0.5], "b": [8.123456, 1e-9], "c": [100.5, 2]})
    assert parse_cells(save_latex(matrix, tmp_path)) == [
        ["1,200.25", "8.12", "100.50"],
        ["0.50", "0.00", "2.00"],
    ]
    assert parse_cells(save_latex(pd.DataFrame({"paper": [1 / 3, "far"]}), tmp_path)) == [["0.3333"], ["far"]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_for_any_text_and_size(packages, tmp_path):
    rng = np.random.default_rng(0)
    tables = [
        pd.DataFrame(rng.normal(size=(len(SPECIAL_TEXTS), len(SPECIAL_TEXTS))), SPECIAL_TEXTS, SPECIAL_TEXTS),
        pd.DataFrame(rng.random((90, 45))).add_prefix("a rather long topic "),
        pd.DataFrame({"rule": [frozenset("ab"), None], "p": [np.inf, 1e-30], "significant": [True, False]}),
        pd.DataFrame({"empty": []}),
        pd.DataFrame(1, ["x"], pd.MultiIndex.from_product([SPECIAL_TEXTS, ["[a", "b"]])),
    ]
    for number, table in enumerate(tables):
        table.attrs["source"] = "my_log 100%"
        wb.save_table(table, tmp_path / f"{number}.tex", " ".join(SPECIAL_TEXTS))
    inputs = "".join(rf"\input{{{number}}}" for number in range(len(tables)))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Float too large" not in process.stdout
    assert "graphicx" not in packages or "Overfull" not in process.stdout


def test_latex_splits_large_table_and_repeats_first_column(tmp_path):
    table = pd.DataFrame(np.arange(36 * 11).reshape(36, 11), [f"row {index}" for index in range(36)])
    floats = [parse_cells(text) for text in save_latex(table, tmp_path).split(r"\clearpage")]
    assert [np.shape(rows) for rows in floats] == [(35, 11), (1, 11), (35, 2), (1, 2)]
    assert floats[-1] == [["row 35", "395"]]
