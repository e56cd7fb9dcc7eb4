"""The Jinja templates of the report and its SVG figures."""

from functools import cache
from typing import Any

lazy import jinja2

from workbench._utils.formatting import format_count, format_duration, format_percent


@cache
def _get_environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(
        count_of=format_count,
        duration=format_duration,
        percent=format_percent,
        number="{:,.0f}".format,
        amount="{:,.2f}".format,
    )
    environment.globals.update(zip=zip)
    return environment


def render_template(name: str, **context: Any) -> str:
    """Render the template `name`. All values are escaped unless a template marks them as safe."""
    return _get_environment().get_template(name).render(context)
