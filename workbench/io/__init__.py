"""Readers that turn logs, sequence tables and count tables into `Sessions` and DataFrames."""

lazy from workbench.io.counts import read_counts
lazy from workbench.io.dispatch import read_sequences_or_raise, read_sessions
lazy from workbench.io.files import find_files
lazy from workbench.io.fork_check import check_thread_pool
lazy from workbench.io.logs.log import SIMULATION_AGENT, Log
lazy from workbench.io.logs.reader import read_log
lazy from workbench.io.logs.rules import Categories, parse_rules, to_goals, to_rules
lazy from workbench.io.logs.sessionization import build_sessions, gaps, sessionize
lazy from workbench.io.output import convert_to_pandas, write_csv
lazy from workbench.io.privacy import (
    MIN_LOG_VISITORS,
    MIN_VISITORS,
    count_visitors,
    get_person_indices,
    is_shareable,
    mask_emails,
    mask_private_names,
)
lazy from workbench.io.sequences.reader import read_sequences
lazy from workbench.io.sequences.states import escape_state
lazy from workbench.io.values import FORMULA

__all__ = [
    "FORMULA",
    "MIN_LOG_VISITORS",
    "MIN_VISITORS",
    "SIMULATION_AGENT",
    "Categories",
    "Log",
    "build_sessions",
    "check_thread_pool",
    "convert_to_pandas",
    "count_visitors",
    "escape_state",
    "find_files",
    "gaps",
    "get_person_indices",
    "is_shareable",
    "mask_emails",
    "mask_private_names",
    "parse_rules",
    "read_counts",
    "read_log",
    "read_sequences",
    "read_sequences_or_raise",
    "read_sessions",
    "sessionize",
    "to_goals",
    "to_rules",
    "write_csv",
]
