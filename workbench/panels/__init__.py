"""Panels: controls above the output of a function, which runs again in the background when they change.

`interact` makes a panel from any function. The capitalized names are built-in panels.
"""

from workbench.plots.notebook import preload_plotly
lazy from workbench.panels.cache import call_cached, schedule_optional_task, schedule_task
lazy from workbench.panels.cells import Table, banner, show, show_source
lazy from workbench.panels.clusters import ChooseK, Clusters, Map, Sample, Validation
lazy from workbench.panels.data import DataPicker, fit_cached
lazy from workbench.panels.goals import Compare, Findings, Flow, Funnel, GoalChances, Pages
lazy from workbench.panels.log import OwnLog
lazy from workbench.panels.output import Output
lazy from workbench.panels.panel import Panel, interact
lazy from workbench.panels.prediction import NextPage
lazy from workbench.panels.profiles import ChooseC, Filter, Profiles, Rules
lazy from workbench.panels.segments import Segments, Visitors

__all__ = [
    "ChooseC",
    "ChooseK",
    "Clusters",
    "Compare",
    "DataPicker",
    "Filter",
    "Findings",
    "Flow",
    "Funnel",
    "GoalChances",
    "Map",
    "NextPage",
    "Output",
    "OwnLog",
    "Pages",
    "Panel",
    "Profiles",
    "Rules",
    "Sample",
    "Segments",
    "Table",
    "Validation",
    "Visitors",
    "banner",
    "call_cached",
    "fit_cached",
    "interact",
    "schedule_optional_task",
    "schedule_task",
    "show",
    "show_source",
]

preload_plotly()  # The browser compiles plotly.js while the kernel imports pandas and reads the data.
