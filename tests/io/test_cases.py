"""Small files of the kinds that people have, each with its expected result in cases/expected.json."""

import json
import re
from pathlib import Path

import pytest

import workbench as wb

CASE_DIRECTORY = Path(__file__).parent / "cases"
CASES = json.loads((CASE_DIRECTORY / "expected.json").read_text("utf-8"))
# The cases in which reading stops, although `or_error` would also allow the right value.
STOPPING_CASES = {
    "pages/all-in-the-query.log",
    "pages/hash-routes-without-a-slash.csv",
    "sequences/paths-and-counts-without-a-header.csv",
}


@pytest.mark.filterwarnings("ignore:.*were rejected")
@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    path = CASE_DIRECTORY / name
    read = getattr(wb, case.get("call", "read_sessions"))
    options = case.get("options", {})
    if "error" in case or name in STOPPING_CASES:
        with pytest.raises(ValueError, match=re.escape(case.get("error") or case["or_error"])) as raised:
            read(path, **options)
        if "error" in case or "call" in case:
            return
        options = dict(raised.value.options[:1])
    result = read(path, **options)
    if "counts" in case:
        assert result.sum().to_dict() == case["counts"]
        return
    if "sessions" in case:
        assert sorted(result.to_lists()) == sorted(case["sessions"]), case["why"]
    if "visitors" in case:
        assert len(result.counts()) == case["visitors"]
    if "call" not in case:
        log = wb.read_log(path, **{key: value for key, value in options.items() if key != "goals"})
        assert log.ledger.lines.sum() == case.get("lines", log.ledger.lines.sum())
        assert result.ledger.requests.sum() == len(log) == log.ledger.lines.iloc[0]
