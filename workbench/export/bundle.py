"""A bundle: a directory with a panel's figure, its table, and the settings that reproduce them."""

import json
import platform
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

lazy import pandas as pd

from workbench._utils.files import AnyPath, write_atomically
lazy from workbench._utils.display import get_source
lazy from workbench.export.figures import BrowserUnavailableError, save_figure
lazy from workbench.export.tables import save_table

MAX_LATEX_ROWS = 500
OMISSION_NOTICE_NAME = "left-out.txt"
RECORDED_PACKAGES = "webusage-workbench", "numpy", "scipy", "pandas", "polars"


def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that results depend on."""
    return {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES}


def new_folder(parent: AnyPath, name: str) -> Path:
    """Return an unused directory path for results.

    Parameters
    ----------
    parent : str or Path
        The parent directory, which need not exist.
    name : str
        The prefix of the directory's name.

    Returns
    -------
    Path
        The first of `name`-1, `name`-2, ... that does not exist in `parent`. Saving a file in it creates it.
    """
    candidates = (Path(parent, f"{name}-{number}").expanduser() for number in count(1))
    return next(path for path in candidates if not path.exists())


def save_bundle(
    parent: AnyPath,
    name: str,
    figure: Any,
    table: pd.DataFrame | None,
    caption: str,
    settings: dict,
    **extra_metadata: str,
) -> Path:
    """Atomically write a bundle to `new_folder(parent, name)`. Without a browser, images are omitted."""
    bundle_path = new_folder(parent, name)
    source = None if figure is None else figure.layout.meta
    if source is None and table is not None:
        source = get_source(table)
    metadata = {
        "panel": name,
        "data": source,
        "caption": caption,
        "settings": settings,
        "versions": get_versions(),
    } | extra_metadata
    with write_atomically(bundle_path) as directory:
        directory.mkdir()
        (directory / "settings.json").write_text(json.dumps(metadata, indent=2, ensure_ascii=False), "utf-8")
        if figure is not None:
            try:
                for file_name in "figure.html", "figure.svg", "figure.png":
                    save_figure(figure, directory / file_name)
            except BrowserUnavailableError as error:
                notice = f"Left out: figure.svg and figure.png. {error}\n"
                (directory / OMISSION_NOTICE_NAME).write_text(notice, "utf-8")
        if table is not None:
            if len(table) > MAX_LATEX_ROWS:
                caption += f" The first {MAX_LATEX_ROWS} of {len(table):,} rows."
            save_table(table, directory / "table.csv")
            save_table(table.head(MAX_LATEX_ROWS), directory / "table.tex", caption)
    return bundle_path


def describe_bundle(bundle_path: Path) -> str:
    """Return a message that lists a bundle's files, and any omitted files with the reason."""
    file_names = sorted(path.name for path in bundle_path.iterdir())
    notice_path = bundle_path / OMISSION_NOTICE_NAME
    notice = notice_path.read_text("utf-8") if notice_path.exists() else ""
    return f"Saved in {bundle_path}: {', '.join(file_names)}. {notice}".strip()


def read_metadata(path: AnyPath, panel_name: str) -> dict[str, Any]:
    """Return the content of settings.json, given its or its bundle's path. It must belong to `panel_name`."""
    settings_path = Path(path).expanduser()
    if settings_path.is_dir():
        settings_path /= "settings.json"
    try:
        metadata = json.loads(settings_path.read_bytes())
        stored_name = metadata["panel"]
        metadata["settings"] = dict(metadata["settings"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{settings_path} holds no panel's settings. Pass a directory that Save wrote."
        ) from error
    if stored_name != panel_name:
        raise ValueError(
            f"{settings_path} holds the settings of panels.{stored_name}, and this is panels.{panel_name}."
        )
    return metadata
