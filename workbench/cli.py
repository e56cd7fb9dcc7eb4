"""The `workbench` command, with the subcommands `lab` and `report`."""

import argparse
import os
import shlex
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

lazy from jupyterlab.labapp import LabApp

from workbench._utils.errors import Option, OptionError
from workbench._utils.files import get_bundled_directory, write_atomically
lazy from workbench._utils.tasks import Monitor, use_monitor
lazy from workbench.analytics.reporting.page import report
lazy from workbench.analytics.reporting.source import read_for_comparison
lazy from workbench.export.models import load_model
lazy from workbench.io import read_sequences, to_goals
lazy from workbench.sessions import Sessions

START_NOTEBOOK = "00_start_here.ipynb"
MAX_MESSAGE_BYTES = 220 * 2**20  # An upload is one WebSocket message, and Jupyter's default limit is 10 MB.
FLAG_NAMES = {"columns": "column", "random_state": "seed", "read_sequences": "sequences", "goals": "goal"}
REPORT_PARAMETERS = "compare", "random_state", "overwrite"  # All other options configure the reader.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status. An error is one line on standard error."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if arguments[:1] == ["lab"]:
            own_arguments, jupyter_arguments = _split_lab_arguments(arguments)
            _run_lab(build_parser().parse_args(own_arguments).directory.expanduser(), jupyter_arguments)
        else:
            _run_report(**vars(build_parser().parse_args(arguments)))
    except (ValueError, OSError, MemoryError) as error:
        message = error.format_message(_format_flag) if isinstance(error, OptionError) else str(error)
        _print_diagnostic(message or "out of memory")
        return 1
    except KeyboardInterrupt:
        _print_diagnostic("interrupted; nothing was written.")
        return 130
    return 0


def _print_diagnostic(message: object, *_: object) -> None:
    print("workbench:", *str(message).split(), file=sys.stderr)


def _format_flag(option: Option) -> str:
    """Return a Python parameter and its value in command-line syntax."""
    name = FLAG_NAMES.get(option.name, option.name).replace("_", "-")
    value = option.value
    if value is False:
        return f"--no-{name}"
    if value is True or value is ...:
        return f"--{name}"
    if isinstance(value, dict):
        value = [f"{field}={'NAME' if column is ... else column or ''}" for field, column in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"--{name} {shlex.quote(str(item))}" for item in values)


# Argument parsing


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def build_parser() -> _ArgumentParser:
    parser = _ArgumentParser(prog="workbench", description="Analyze how people use a web site.")
    parser.add_argument("--version", action="version", version=version("webusage-workbench"))
    subparsers = parser.add_subparsers(dest="command", required=True)

    summary = "copy the notebooks to a directory, keeping existing ones, and start JupyterLab"
    epilog = "Other options, such as --port 8899, are passed to JupyterLab."
    lab_parser = subparsers.add_parser("lab", help=summary, description=summary, epilog=epilog)
    lab_parser.add_argument(
        "directory", nargs="?", type=Path, default="workbench-notebooks", help="default: %(default)s"
    )

    summary = "run both analyses on your data and write one HTML file that works offline"
    add_argument = subparsers.add_parser(
        "report", help=summary, description=summary, argument_default=argparse.SUPPRESS
    ).add_argument
    add_argument(
        "source",
        nargs="+",
        metavar="LOG",
        help="logs, event tables or a sequence file: files, directories or glob patterns",
    )
    add_argument("-o", "--output", default="report.html", help="the HTML file (default: %(default)s)")
    add_argument(
        "--overwrite",
        action="store_true",
        help="replace the output file even if the workbench did not write it, or it was modified since",
    )
    add_argument("--timeout", help="the inactivity that ends a session (default: 30min)")
    add_argument(
        "--categories", metavar="FILE", type=Path, help="one rule per line, such as 'news: /news, /blog'"
    )
    add_argument(
        "--goal",
        dest="goals",
        action="extend",
        type=_parse_goal,
        metavar="NAME=PAGE",
        help="a goal page or event, as in order=/thanks or purchase; can be repeated",
    )
    add_argument(
        "--compare", metavar="BY", help="source, device, entry, a column, or a date such as 2024-03-08"
    )
    add_argument(
        "--like", metavar="MODEL", type=Path, help="use a saved model's timeout, rules and categories"
    )
    add_argument(
        "--views", action="append", metavar="EVENT", help="an event that is a page view; can be repeated"
    )
    add_argument("--value", metavar="COLUMN", help="a column of amounts to sum over each goal, such as price")
    add_argument(
        "--no-clean", dest="clean", action="store_false", help="keep assets, errors, redirects and robots"
    )
    add_argument(
        "--visitor",
        choices=["auto", "address+agent", "address"],
        help="the visitor id; auto is the user id, else the cookie, else address and agent",
    )
    add_argument(
        "--column",
        dest="columns",
        action="append",
        type=_parse_column,
        metavar="FIELD=NAME",
        help="map a field to a table's column, as in visitor=customer; FIELD= ignores the field",
    )
    add_argument("--sequences", action="store_true", help="the files contain one session per line")
    add_argument("--pattern", help="a custom log format, as in '{address} [{time}] {page}'")
    add_argument(
        "--dayfirst", action=argparse.BooleanOptionalAction, help="whether 01/02/2024 is in February"
    )
    add_argument("--time-format", metavar="FORMAT", help="a strftime format for unrecognized timestamps")
    add_argument("--timezone", help="the time zone of timestamps without an offset (default: UTC)")
    add_argument("--encoding", help="the text encoding of the files (default: UTF-8)")
    add_argument(
        "--keep-query", action=argparse.BooleanOptionalAction, help="whether query strings distinguish pages"
    )
    add_argument("--seed", dest="random_state", metavar="SEED", type=int, help="the random seed (default: 0)")
    add_argument("-q", "--quiet", action="store_true", default=False, help="show no progress")
    return parser


def _parse_column(text: str) -> tuple[str, str | None]:
    field, separator, column = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected FIELD=NAME, as in visitor=customer; got {text!r}")
    return field, column or None


def _parse_goal(text: str) -> list[tuple[str, str]]:
    """Return (name, pattern) pairs for "order=/thanks,purchase", or for a bare page or event."""
    name, separator, patterns = text.partition("=")
    if not separator or name.startswith(("/", "^")):
        return to_goals([text])
    pattern_list = [patterns] if patterns.startswith("^") else patterns.split(",")
    return [(name, pattern.strip()) for pattern in pattern_list]


def _split_lab_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the help flags and positional arguments, and JupyterLab's options with their values."""
    boolean_flags = {name for key in LabApp.flags for name in ([key] if isinstance(key, str) else key)}
    own_arguments = []
    jupyter_arguments = []
    expects_value = False
    for argument in arguments:
        is_option = argument.startswith("-")
        if argument in ("-h", "--help") or not (is_option or expects_value):
            own_arguments.append(argument)
        else:
            jupyter_arguments.append(argument)
        expects_value = is_option and "=" not in argument and argument.lstrip("-") not in boolean_flags
    return own_arguments, jupyter_arguments


# workbench lab


def copy_notebooks(directory: Path) -> list[Path]:
    """Copy the bundled notebooks that `directory` lacks. Return the existing ones that differ."""
    modified_paths = []
    for original_path in sorted(get_bundled_directory("notebooks").glob("*.ipynb")):
        content = original_path.read_bytes()
        target = directory / original_path.name
        if not target.exists():
            with write_atomically(target) as temporary_path:
                temporary_path.write_bytes(content)
        elif target.read_bytes() != content:
            modified_paths.append(target)
    return modified_paths


def _run_lab(directory: Path, jupyter_arguments: Sequence[str]) -> None:
    """Run JupyterLab until it is stopped, with its default token authentication and loopback address."""
    for path in copy_notebooks(directory):
        print(f"Kept your {path}. Delete it to restore the original.")
    if os.environ.get("WORKBENCH_DATA"):  # Kernels have another working directory.
        os.environ["WORKBENCH_DATA"] = str(Path(os.environ["WORKBENCH_DATA"]).expanduser().resolve())
    arguments = [
        f"--ServerApp.root_dir={directory.resolve()}",
        f"--LabApp.default_url=/lab/tree/{START_NOTEBOOK}",
        f"--ServerApp.tornado_settings={{'websocket_max_message_size': {MAX_MESSAGE_BYTES}}}",
        # Sanitized exports keep their figures.
        "--TemplateExporter.filters=clean_html=workbench._utils.sanitizer.sanitize_html",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # As in most containers.
        arguments.append("--allow-root")
    LabApp.launch_instance([*arguments, *jupyter_arguments])


# workbench report


def _run_report(command: str, source: list[str], output: str, quiet: bool, **options: Any) -> None:
    def print_progress(message: object) -> None:
        if not quiet:
            print(message, file=sys.stderr)

    report_options = {name: options.pop(name) for name in REPORT_PARAMETERS if name in options}
    # SIGTERM raises KeyboardInterrupt, so that the temporary file is removed.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with use_monitor(Monitor()) if quiet else nullcontext(), warnings.catch_warnings():
            warnings.showwarning = _print_diagnostic  # type: ignore[assignment]
            print_progress("Reading ...")
            sessions = _read_sessions(source, report_options.get("compare"), **options)
            print_progress((sessions.settings or {}).get("columns", f"Read {len(sessions):,} sequences."))
            print(
                report(
                    sessions, output, progress=lambda step: print_progress(f"{step} ..."), **report_options
                )
            )
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _read_sessions(
    source: list[str], compare: str | None, sequences: bool = False, **options: Any
) -> Sessions:
    if "columns" in options:
        options["columns"] = dict(options["columns"])
    if "like" in options:
        options["like"] = load_model(options["like"])
    if not sequences:
        return read_for_comparison(compare, source, **options)
    goals = options.pop("goals", [])
    log_options = options.keys() - {"columns", "encoding", "like"}
    if log_options:
        name = min(log_options)
        flag = Option(name, False if options[name] is False else ...)
        raise OptionError(flag, " applies to logs, and cannot be combined with --sequences.")
    return read_sequences(source, **options).with_goals(goals)
