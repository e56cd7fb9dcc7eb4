"""The sanitizer of HTML exports from `workbench lab`.

JupyterLab's export dialog selects "Sanitize HTML output" by default. nbconvert's own policy then escapes
every image, heading, paragraph and table header. This policy keeps them, and still removes all scripts.
"""

import re
from dataclasses import replace

from turbohtml.clean import OnDisallowed, Policy, Sanitizer


def _is_attribute_allowed(tag: str, name: str, value: str) -> bool:
    """Refuse links to data URLs, which are allowed for images only. Browsers ignore whitespace in a URL."""
    return name != "href" or not re.sub(r"[\x00-\x20]", "", value).lower().startswith("data:")


_RELAXED = Policy.relaxed()
_POLICY = replace(
    _RELAXED,
    attributes={**_RELAXED.attributes, "*": frozenset({"class", "id", "style", "hidden"})},
    url_schemes=_RELAXED.url_schemes | {"data"},
    attribute_predicate=_is_attribute_allowed,
    css_properties=_RELAXED.css_properties | {"border-left", "max-width", "overflow-x", "margin", "padding"},
    on_disallowed_tag=OnDisallowed.STRIP,
    remove_with_content=frozenset({"script", "style"}),
)


def sanitize_html(html: str) -> str:
    """Return `html` with its text, tables and images, and without scripts, frames or event handlers."""
    return Sanitizer(_POLICY).sanitize(str(html))
