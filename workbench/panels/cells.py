"""Tables, notices and source code for the cells between panels."""

import inspect
from collections.abc import Callable
from html import escape
from typing import Any

import pandas as pd
from IPython.display import HTML
lazy from pygments import highlight
lazy from pygments.formatters import HtmlFormatter
lazy from pygments.lexers import PythonLexer

from workbench._utils.display import render_table, set_source
from workbench.panels.output import Output, render_paragraph
from workbench.panels.panel import Panel


def Table(make: Callable[..., pd.DataFrame], *sources: Panel) -> Panel:
    """A table that is computed again whenever one of some panels changes.

    Parameters
    ----------
    make : callable
        Takes the panels and returns a DataFrame.
    *sources : panels
        The first one supplies the data set's name and the settings in the caption.
    """

    def compute_table() -> Output:
        first, *_ = [source.get_output() for source in sources]
        table = make(*(source.get_successor() for source in sources))
        if first.figure is not None:
            table = set_source(table.copy(deep=False), first.source)
        return Output(table, first.settings_text, scope=first.scope)

    return Panel("Table", compute_table, {}, {})


def banner(notice: str) -> HTML:
    """A highlighted notice.

    Parameters
    ----------
    notice : str
        Plain text. If it is empty, nothing is shown.

    Returns
    -------
    HTML
    """
    return HTML(render_paragraph(notice, "notice"))


def show(table: pd.DataFrame, source: str = "") -> HTML:
    """A table with rounded numbers, below the name of its data set.

    Parameters
    ----------
    table : DataFrame
        Its first 40 rows are shown.
    source : str
        By default the name in `table.attrs`, if there is one.

    Returns
    -------
    HTML
    """
    source = source or table.attrs.get("source", "")
    return HTML(render_paragraph(source and f"Data: {source}.") + render_table(table))


def show_source(member: Any) -> HTML:
    """The installed source code of a module, collapsed below its file name.

    Parameters
    ----------
    member : class or function
        Any member of the module, such as `wb.MarkovMixture`.

    Returns
    -------
    HTML
    """
    module: Any = inspect.getmodule(member)
    code = highlight(inspect.getsource(module), PythonLexer(), HtmlFormatter(noclasses=True))
    summary = f'<summary style="cursor:pointer">Show {escape(module.__name__.replace(".", "/"))}.py</summary>'
    return HTML(f'<details class="tex2jax_ignore mathjax_ignore">{summary}{code}</details>')
