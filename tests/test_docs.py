"""The examples in the README and the docs run, and their links resolve."""

import re
import shlex
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(find_code_blocks(page, "python")), {"__name__": "__main__"})
    assert capsys.readouterr().out


def test_documented_commands_exist():
    lines = [
        shlex.split(line, comments=True)
        for page in PAGES
        for block in find_code_blocks(page, "sh")
        for line in block.splitlines()
    ]
    assert {line[0] for line in lines} >= {"make", "workbench"}
    for program, *arguments in lines:
        if program == "workbench":
            assert build_parser().parse_args(arguments).command == arguments[0]
        elif program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()


def test_links_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_named_source_files_exist():
    for page in PAGES:
        for path in re.findall(r"`((?:workbench|tests|docs)/[\w/.-]+)`", page.read_text("utf-8")):
            assert (ROOT / path).exists(), f"{page.name}: {path}"


def test_api_page_names_every_public_function():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in wb.__all__ if name.islower() and name not in page] == []
