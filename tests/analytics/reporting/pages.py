"""Reading a written report in tests."""

import re
from html import unescape


def read_body(path):
    """Return the report's body, with its tags."""
    return unescape(path.read_text("utf-8").split("<body>")[-1])


def read_text_and_findings(path):
    """Return the report's whole text, and that of each opening finding."""
    page = path.read_text("utf-8").split("<body>")[-1]
    findings = re.findall(r"<li><b>(.*?)</li>", page[: page.index('id="segments"')])
    return unescape(re.sub("<.*?>", " ", page)), [unescape(re.sub("<.*?>", "", text)) for text in findings]
