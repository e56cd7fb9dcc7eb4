"""Table headers, and the sanitizer of HTML exports."""

import re

import pandas as pd

from workbench import panels
from workbench._utils.sanitizer import sanitize_html


def test_table_has_one_header_row_per_column_level():
    part = pd.DataFrame({"support": [0.5]}, pd.Index(["a"], name="rule"))
    html = panels.show(pd.concat({"paper": part, "this run": part}, axis=1)).data
    rows = re.findall("<tr>(.*?)</tr>", html.split("</thead>")[0])
    headings = [re.findall("<th.*?>(.*?)</th>", row) for row in rows]
    assert headings == [["", "paper", "this run"], ["rule", "support", "support"]]


def test_sanitizer_keeps_content_and_removes_active_markup():
    content = '<h1>A</h1><p>b</p><img src="data:image/svg+xml,c" alt="Data: d">'
    assert sanitize_html(content) == content
    active = """<script>e()</script><style>e{}</style><iframe src="e"></iframe><b onclick="e()">f</b>
        <a href="javascript:e()">g</a><a href=" da\tta:text/html,e">h</a>"""
    assert re.sub(r"\s", "", sanitize_html(active)) == "<b>f</b><a>g</a><a>h</a>"
