"""The report's layout on a narrow screen without scripts, and in print."""

import pytest

import workbench as wb
from tests import browser

MIN_FONT_SIZE = """Math.min(...[...document.body.querySelectorAll('*')]
    .filter(e => e.checkVisibility() && [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
    .map(e => parseFloat(getComputedStyle(e).fontSize) * (e.getScreenCTM?.().a ?? 1)))"""
MAX_RIGHT_EDGE = (
    "Math.max(...[...document.body.querySelectorAll('*')].map(e => e.getBoundingClientRect().right))"
)


@pytest.mark.skipif(not browser.BROWSER, reason="neither Chromium nor Chrome is installed")
def test_report_fits_390_pixels_and_printed_page(tmp_path):
    goals = {"order": "/thanks", "cart": "/cart", "checkout": "/checkout"}
    path = wb.report(wb.example_log(tmp_path, 400), tmp_path / "report.html", goals=goals)
    with browser.open_page(390, 844, java_script_enabled=False, is_mobile=True) as page:
        requests = browser.block_network(page)
        page.goto(path.as_uri())
        assert (
            page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [390, 390] and not requests
        )
        assert page.evaluate(MIN_FONT_SIZE) >= 9
        assert page.locator("svg:visible").count() >= 3
        assert page.locator(".pages td").first.bounding_box()["width"] > 300
        page.set_viewport_size({"width": 700, "height": 1000})  # A4 within its margins.
        page.emulate_media(media="print")
        assert page.evaluate(MAX_RIGHT_EDGE) <= 700
        assert page.pdf(format="A4").count(b"/Type /Page\n") in range(2, 15)
