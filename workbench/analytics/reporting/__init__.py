"""One HTML file that tells a site's owner how the site is used."""

from workbench.analytics.reporting.page import report

__all__ = ["report"]
