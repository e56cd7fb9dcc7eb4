"""Figure export as SVG, PNG, PDF or self-contained HTML."""

import re
from pathlib import Path
from typing import Any

lazy import kaleido
lazy from kaleido.errors import BrowserFailedError, ChromeNotFoundError

from workbench._utils.files import AnyPath, write_atomically
from workbench._utils.validation import check_choice, check_number

RANDOM_ID_PATTERN = rb'(?:id="defs-|class="[^"]*\b(?:trace|cb))([0-9a-f]{6})\b'


class BrowserUnavailableError(ValueError):
    """Chrome or Chromium, which renders image files, is missing or failed to start."""


def save_figure(figure: Any, path: AnyPath, width: int = 900, *, overwrite: bool = False) -> Path:
    """Write a figure to a file.

    Parameters
    ----------
    figure : plotly figure
        The figure to write, such as `panel.figure`, which includes its caption.
    path : str or Path
        The output file. Its suffix is .html (works offline), or .svg, .png or .pdf, which require Chrome or
        Chromium.
    width : int
        The width of an image in pixels. A PNG is rendered at twice this resolution.
    overwrite : bool
        Whether to replace a file that the workbench did not write, or that was modified since.

    Returns
    -------
    Path
        The output file.
    """
    if not hasattr(figure, "to_plotly_json"):
        raise ValueError(
            f"figure must be a plotly figure, such as panel.figure; got {type(figure).__name__}."
        )
    output_path = Path(path).expanduser()
    suffix = output_path.suffix.lower()
    check_choice("The suffix of path", suffix, (".svg", ".png", ".pdf", ".html"))
    check_number("width", width, 10)  # plotly's minimum.
    if suffix == ".html":
        content = figure.to_html(div_id="figure").encode()
    else:
        content = _render_image(figure, suffix.removeprefix("."), width)
    with write_atomically(output_path, overwrite) as temporary_path:
        temporary_path.write_bytes(content)
    return output_path


def _render_image(figure: Any, image_format: str, width: int) -> bytes:
    scale = 2 if image_format == "png" else 1
    options = {"format": image_format, "width": width, "height": figure.layout.height, "scale": scale}
    try:
        # MathJax would be fetched from the network, and no figure uses it.
        content = kaleido.calc_fig_sync(figure, opts=options, kopts={"mathjax": False})
    except (ChromeNotFoundError, BrowserFailedError) as error:
        raise BrowserUnavailableError(
            "Image files need Chrome or Chromium. Install one, save as .html, or use the camera button "
            "above the figure, which downloads it as SVG."
        ) from error
    if image_format == "svg":  # Renumber plotly's random element ids, so that the output is deterministic.
        for index, random_id in enumerate(dict.fromkeys(re.findall(RANDOM_ID_PATTERN, content))):
            content = re.sub(rb"(?<!#)" + random_id, b"part%d" % index, content)
    return content
