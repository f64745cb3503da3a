"""Pages in a real browser."""

import os

import pytest

from evenhand.reports.html import to_page
from evenhand.reports.summary import Summary
from tests.reports import chromium
from tests.reports.samples import COLUMN, MAKERS, VALUES, sample

DESKTOP, PHONE, PAPER = 1280, 320, 688

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
CLIPPED = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
LOOKS = """elements => elements.map(element => {
    const style = getComputedStyle(element);
    return [...style].map(name => `${name}: ${style.getPropertyValue(name)}`);
})"""


@pytest.fixture(scope="module")
def browser():
    if chromium.PATH is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Chromium is not on PATH, and EVENHAND_CHROMIUM is not set.")
    with chromium.launched() as running:
        yield running


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report or some HTML from a file. Nothing may be logged, and nothing else asked for."""
    tab, path = browser.new_page(offline=True), tmp_path / "page.html"
    complaints, requests = [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("request", lambda request: requests.append(request.url))

    def open_it(content):
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            content.to_html(path, witnesses=True)
        tab.goto(path.as_uri())
        return tab

    yield open_it
    tab.close()
    assert complaints == []
    assert set(requests) == {path.as_uri()}


@pytest.mark.parametrize("name", MAKERS)
def test_a_page_opens_with_its_finding_and_fits_every_width(name, visit):
    report = sample(name)
    tab = visit(report)
    assert report.summary.headline in tab.locator(".headline").first.inner_text()
    assert tab.locator("h1").all_inner_texts() == [report.title]
    assert "How to reproduce this" in tab.locator("h2").all_inner_texts()
    assert tab.locator("body :is(img, i, u, b, s, script)").count() == 0
    for width in (DESKTOP, PHONE):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(OVERFLOW) == 0
    tab.set_viewport_size({"width": PAPER, "height": 800})
    tab.emulate_media(media="print")
    assert tab.locator(".scroll").evaluate_all(CLIPPED) == 0


@pytest.mark.parametrize("name", ["verify", "certify"])
def test_names_in_charts_and_tables_read_as_they_were_typed(name, visit):
    tab = visit(sample(name))
    for place in ("figure", "table"):
        text = " ".join(tab.locator(place).all_inner_texts())
        assert [each for each in [COLUMN, *VALUES] if each not in text] == []


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_marks_lie_where_the_axis_says(width, visit):
    groups = sample("plain").to_dict()["groups"]
    tab = visit(sample("plain"))
    tab.set_viewport_size({"width": width, "height": 800})
    chart = tab.locator("figure").first

    def middle(element):
        box = element.bounding_box()
        return box["x"] + box["width"] / 2

    first, *_, last = chart.locator(".ticks span").all()
    top = float(last.inner_text().rstrip("%")) / 100

    def rate_at(element):
        return pytest.approx(top * (middle(element) - middle(first)) / span, abs=0.005)

    span = middle(last) - middle(first)
    for group in groups:
        lane = chart.locator(".lane", has_text=group["group"][COLUMN])
        assert rate_at(lane.locator(".dot")) == group["observed"]
        assert [rate_at(cap) for cap in lane.locator(".cap").all()] == group["interval"]
        assert rate_at(lane.locator(".threshold")) == 0.8 * max(g["observed"] for g in groups)


def test_an_audits_table_links_to_each_check(visit):
    tab = visit(sample("audit"))
    links = tab.locator("a").all()
    assert {link.inner_text() for link in links} == set(sample("audit").reports) != set()
    for link in links:
        assert (
            tab.locator(f"{link.get_attribute('href')}").evaluate(
                "e => e.parentNode.querySelector('h2').textContent"
            )
            == link.inner_text()
        )


def test_right_to_left_names_keep_their_order(visit):
    tab = visit(to_page("Order", [Summary(None, "north = شمال, جنوب: 12")]))
    lefts = [each.bounding_box()["x"] for each in tab.locator("bdi").all()]
    assert len(lefts) == 2
    assert lefts == sorted(lefts)


def test_a_notebooks_own_cells_look_the_same_beside_a_report(visit):
    fragment = sample("verify")._repr_html_()
    cell = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
        <div id="own"><h1>A</h1><h2>B</h2><p class="finding caption badge refuted">C</p>
        <table><tr><th>D</th><td class="number">E</td></tr></table><ul><li><a>F</a></li></ul>
        <svg class="grid"></svg></div>"""
    own = "#own, #own *"
    alone = visit(cell).locator(own).evaluate_all(LOOKS)
    tab = visit(cell + fragment)
    assert tab.locator(own).evaluate_all(LOOKS) == alone
    assert tab.locator(".evenhand .track .dot").first.is_visible()
