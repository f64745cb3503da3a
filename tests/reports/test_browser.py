"""Pages in a real browser."""

import os
from pathlib import Path

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe

import evenhand as eh
from evenhand.reports.html import to_page
from evenhand.reports.summary import Summary
from tests.reports import chromium
from tests.reports.samples import COLUMN, MAKERS, VALUES, sample

DESKTOP, PHONE, SMALL_PHONE, PAPER = 1280, 390, 320, 688

FAULTS = Path(__file__).with_name("faults.js").read_text("utf-8")
UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
AXE = """async options => (await axe.run({...options, resultTypes: ["violations"]})).violations
    .map(each => `${each.id}: ${each.nodes[0].html.slice(0, 200)}`)"""
# The markup is the same at every width, so only the rules that look at the layout run again.
BY_LAYOUT = {"runOnly": ["target-size", "scrollable-region-focusable", "th-has-data-cells"]}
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


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def visit(tab, tmp_path):
    """Open a report or some HTML from a file. Nothing may be logged, and nothing else asked for."""
    path, complaints, requests = tmp_path / "page.html", [], []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(str(error)),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_it(content, width=DESKTOP, **media):
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            content.to_html(path, witnesses=True)
        usual = {"media": "screen", "color_scheme": "light", "forced_colors": "none"}
        tab.emulate_media(**usual | media)
        resize(tab, width)
        tab.goto(path.as_uri())
        return tab

    yield open_it
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert complaints == []
    assert {each.partition("#")[0] for each in requests} == {path.as_uri()}


def resize(tab, width):
    tab.set_viewport_size({"width": width, "height": 800})


def style(locator, name):
    return locator.first.evaluate("(each, name) => getComputedStyle(each)[name]", name)


@pytest.mark.parametrize("name", MAKERS)
def test_a_page_is_whole_and_accessible_at_every_width(name, visit):
    report = sample(name)
    tab = visit(report)
    assert tab.locator(".headline").first.inner_text() == report.summary.headline
    assert tab.locator("h1").all_inner_texts() == [report.title]
    assert "How to reproduce this" in tab.locator("h2").all_inner_texts()
    assert tab.locator("body :is(img, i, u, b, s, script)").count() == 0
    tab.evaluate(UNFOLD)
    tab.evaluate(Axe().axe_script)
    # Colors are the same in every report, and slow to check. The next test has them.
    everything = {"rules": {"color-contrast": {"enabled": False}, "target-size": {"enabled": True}}}
    for width, rules in {DESKTOP: everything, PHONE: BY_LAYOUT, SMALL_PHONE: BY_LAYOUT}.items():
        resize(tab, width)
        assert (width, tab.evaluate(FAULTS), tab.evaluate(AXE, rules)) == (width, [], [])
    resize(tab, PAPER)
    tab.emulate_media(media="print")
    assert tab.evaluate(FAULTS) == []


@pytest.mark.parametrize(("scheme", "paper"), [("light", "255, 255, 255"), ("dark", "20, 24, 31")])
def test_every_verdict_can_be_read_in_light_and_dark(scheme, paper, visit):
    tab = visit(sample("every status"), color_scheme=scheme)
    assert style(tab.locator(".evenhand"), "backgroundColor") == f"rgb({paper})"
    assert {*tab.locator(".lane .badge").all_inner_texts()} == {
        *("meets", "falls short", "undecided", "not judged")
    }
    tab.evaluate(UNFOLD)
    tab.evaluate(Axe().axe_script)
    assert tab.evaluate(AXE, {"runOnly": ["color-contrast"]}) == []


def test_the_checks_of_layout_can_fail(visit):
    tab = visit(sample("plain"), SMALL_PHONE)
    tab.add_style_tag(content="tbody th { white-space: pre !important; flex: none !important }")
    faults = {each.partition(":")[0] for each in tab.evaluate(FAULTS)}
    assert faults >= {"The page scrolls sideways.", "Off the screen", "Not beside its name"}


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_first_screen_has_the_finding_the_next_step_and_the_chart(width, visit):
    tab = visit(sample("every status"), width)
    for part in (".headline", ".figures", ".next", ".lane.refuted"):
        box = tab.locator(part).first.bounding_box()
        assert (part, box["y"] + box["height"] < 800) == (part, True)


def test_marks_survive_forced_colors(visit):
    tab = visit(sample("certify"), forced_colors="active")
    paper = style(tab.locator(".evenhand"), "backgroundColor")
    solid = style(tab.locator(".bar .fill-certified"), "backgroundColor")
    assert solid.removesuffix(")").split("(")[1].split(", ")[:3] != paper[4:-1].split(", ")
    assert "gradient" in style(tab.locator(".bar .fill-refuted"), "backgroundImage")
    pill = tab.locator(".verdict .badge")
    assert style(pill, "color") != style(pill, "backgroundColor")


def test_a_fold_opens_from_the_keyboard_and_on_paper(visit):
    tab = visit(sample("plain"))
    first, last = tab.locator(".inside > .block").first, tab.locator(".inside > .block").last
    assert not first.is_visible()
    tab.keyboard.press("Tab")
    assert style(tab.locator("summary:focus-visible"), "outlineStyle") == "solid"
    tab.keyboard.press("Enter")
    assert (first.is_visible(), last.is_visible()) == (True, False)
    tab.emulate_media(media="print")
    assert last.evaluate("each => each.checkVisibility()")


@pytest.mark.parametrize("name", ["verify", "certify"])
def test_names_in_charts_and_tables_read_as_they_were_typed(name, visit):
    tab = visit(sample(name))
    for place in ("figure", "table"):
        text = " ".join(tab.locator(place).all_inner_texts())
        assert [each for each in [COLUMN, *VALUES] if each not in text] == []


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_marks_lie_where_the_axis_says(width, visit):
    groups = sample("plain").to_dict()["groups"]
    tab = visit(sample("plain"), width)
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
        link.click()
        assert tab.locator("details:has(:target) > summary h2").inner_text() == link.inner_text()
        assert tab.locator(":target").is_visible()


def test_right_to_left_names_keep_their_order(visit):
    tab = visit(to_page("Order", [Summary(None, "north = شمال, جنوب: 12")]))
    lefts = [each.bounding_box()["x"] for each in tab.locator("bdi").all()]
    assert len(lefts) == 2
    assert lefts == sorted(lefts)


def test_a_right_to_left_name_keeps_its_own_punctuation(visit):
    name = "עיר, כפר: (אחר)!"
    table = pd.DataFrame({"g": [name, "north"] * 50, "hired": [0, 1] * 50})
    tab = visit(eh.verify("hired", table, protected=["g"], favorable=1))
    for place in (".headline", ".lane .name", "tbody th"):
        assert tab.locator(f"{place} bdi").first.inner_text() == name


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
