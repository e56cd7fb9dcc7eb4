"""Real and simulated data sets. The `source` of a simulated one starts with "simulated"."""

lazy from workbench.datasets.course import simulate_course
lazy from workbench.datasets.download import DataUnavailable
lazy from workbench.datasets.portal import simulate_portal
lazy from workbench.datasets.real import msnbc, msweb
lazy from workbench.datasets.scenarios import simulate_world
lazy from workbench.datasets.stand_in import msnbc_or_stand_in, simulate_msnbc

__all__ = [
    "DataUnavailable",
    "msnbc",
    "msnbc_or_stand_in",
    "msweb",
    "simulate_course",
    "simulate_msnbc",
    "simulate_portal",
    "simulate_world",
]
