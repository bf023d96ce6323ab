"""The page in a real browser, alone in a folder."""

import json
import shutil
import sys
from urllib.parse import urlencode

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.chromium import start_chromium
from tests.report.pair import FIRST, SECOND, TRACED, text
from tests.report.study import MARKUP, NAME


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with start_chromium(tmp_path_factory.mktemp("profile")) as driver:
        driver.get("about:blank")  # away from the start page, whose log is not the report's
        yield driver


@pytest.fixture
def page(chromium, study, tmp_path):
    shutil.copy(study / "index.html", tmp_path)
    address = (tmp_path / "index.html").as_uri()
    chromium.get_log("performance")
    chromium.get_log("browser")
    chromium.get(address)
    yield chromium
    assert chromium.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    requests = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert {url for url in requests if not url.startswith("data:")} == {address}


def find(page, selector):
    return page.find_elements("css selector", selector)


def click(page, selector, start=""):
    script = """
        const target = [...document.querySelectorAll(arguments[0])].find((e) => e.textContent.startsWith(arguments[1]));
        target.scrollIntoView({block: 'center'});
        return target"""
    page.execute_script(script, selector, start).click()


def lines(page):
    return [int(row[1]) for row in texts(page, ".sentence")]


def test_every_figure_shows(page):
    assert page.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 19


def test_markup_stays_text(page):
    find(page, "#query")[0].send_keys("ONERROR")
    click(page, ".sentence")
    assert [cell.text for cell in find(page, ".sentence > td")[:3]] == [NAME, "3", MARKUP]
    assert find(page, ".detail mark")[0].text == MARKUP
    assert find(page, "#sentences img, #sentences b") == [] and NAME in page.title


def test_paging_sorting_and_filtering(page):
    assert find(page, "#count")[0].text == "1–25 of 35"
    click(page, "#next")
    assert lines(page) == list(range(21, 31))
    click(page, "#browser th", "States")
    assert lines(page)[:4] == [1, 2, 3, 4]
    click(page, "#browser th", "States")
    assert lines(page)[:4] == [4, 3, 2, 1]
    for kind, expected in [("With a search error", [3, 2]), ("Empty mode", [3]), ("Mode unproven", [4]), ("Skip", [5])]:
        click(page, "#kind option", kind)
        assert lines(page) == expected
    click(page, "#setup option", "bare")
    assert lines(page) == []


def test_a_sentence_shows_where_a_beam_lost_the_mode(page):
    find(page, "#query")[0].send_keys("a b x y")
    click(page, ".sentence")
    rows = texts(page, ".detail table tr")
    assert ["2", "a b c d X", "-50.0000"] in rows
    assert ["1", "a b c d e", "-1.0498", "100"] in rows
    lost = "error: lost the mode at step 3, “c”, 0.22 below its last entry"
    assert ["1", "a b x y", "-1.6094", "0.2", f"{lost}a b c d e"] in rows
    assert ["100", "a b c d e", "-1.0498", "0.351", "found the mode"] in rows
    assert [mark.text for mark in find(page, ".detail mark")] == ["x y", "c"]


def view(page):
    """All that the address should hold, as the page shows it."""
    script = """
        const all = (selector) => [...document.querySelectorAll(selector)];
        return [
            all("#setup, #kind, #query").map((control) => control.value),
            all("#browser [aria-sort]").map((heading) => heading.textContent + heading.ariaSort),
            all(".sentence").map((row) => row.cells[0].textContent + row.cells[1].textContent + row.ariaExpanded),
            all(".detail").length,
        ]"""
    return page.execute_script(script)


def wait_for(page, condition):
    WebDriverWait(page, 30, 0.02).until(lambda _: condition())


def on_screen(page, selector):
    script = "const box = arguments[0].getBoundingClientRect(); return box.top >= 0 && box.top < innerHeight"
    return page.execute_script(script, find(page, selector)[0])


def test_the_answer_is_on_the_first_screen(page):
    assert "misses the mode on 50.0% to 75.0%" in find(page, ".findings li")[0].text
    assert on_screen(page, ".findings li:nth-child(2)")
    click(page, ".findings a")
    wait_for(page, lambda: on_screen(page, "#search-errors") and not on_screen(page, "h1"))


def test_the_address_holds_the_view_through_reload_and_back(page):
    steps = [
        lambda: click(page, "#setup option", "bare"),
        lambda: find(page, "#query")[0].send_keys("plain "),
        lambda: click(page, "#browser th", "Line"),
        lambda: click(page, "#browser th", "Line"),
        lambda: click(page, "#next"),
        lambda: click(page, ".sentence"),
    ]
    views = [view(page)]
    for step in steps:
        step()
        assert view(page) != views[-1]
        views.append(view(page))
    assert lines(page) == [5, 4, 3, 2, 1]
    page.refresh()
    assert view(page) == views[-1]
    for earlier in views[-2::-1]:
        page.back()
        wait_for(page, lambda earlier=earlier: view(page) == earlier)


def open_afresh(page, /, **fields):
    address = page.current_url.partition("#")[0]
    page.get("about:blank")
    page.get(f"{address}#{urlencode(fields)}")


def test_a_link_opens_its_sentence_and_survives_a_visit_to_a_figure(page):
    open_afresh(page, setup="bare", line=28)
    assert find(page, "#count")[0].text == "26–30 of 30" and "bare28true" in view(page)[2]
    wait_for(page, lambda: on_screen(page, ".detail"))
    before = view(page)
    page.execute_script("document.querySelector('nav a:nth-child(2)').click()")
    wait_for(page, lambda: on_screen(page, "#search-errors"))
    assert view(page) == before


def test_text_in_the_address_stays_text_and_nonsense_does_no_harm(page):
    open_afresh(page, setup=NAME, query=MARKUP, filter="error", line=3)
    assert view(page) == [[MARKUP, NAME, "error"], [], [f"{NAME}3true"], 1]
    assert find(page, "#sentences img, #sentences b") == []
    open_afresh(page, filter="constructor", order="-", page=99, line="x")
    assert find(page, "#count")[0].text == "26–35 of 35" and find(page, "#not-found")[0].is_displayed()


def test_a_sentence_shows_its_draws_and_its_probability(chromium, distribution):
    def opened(view):
        chromium.get(f"{(distribution / 'index.html').as_uri()}#{view}")
        return texts(chromium, ".detail tr")

    chromium.get_log("browser")
    shown = opened("line=2&of=all")
    assert ["12", "g h i j k", "70.00"] in shown and ["4", MARKUP, "-3.0000"] in shown
    assert ["2?", MARKUP, "0.1000"] in opened("setup=labels&order=-probability&line=2")
    assert [row[4::4] for row in texts(chromium, ".sentence")] == [
        ["proven", "0.5 to 1"],
        ["proven", "0.1234 to 0.1241"],
        ["no output exists", "0 to 0"],
    ]
    opened("filter=wide-bounds")
    assert lines(chromium) == [2, 2] and find(chromium, "#sentences img") == [] == chromium.get_log("browser")


@pytest.fixture
def both(chromium, pair):
    """The report on two setups."""
    chromium.get("about:blank")
    chromium.get_log("browser")
    chromium.get((pair / "index.html").as_uri())
    yield chromium
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert chromium.get_log("browser") == []


def texts(page, rows):
    script = "return [...document.querySelectorAll(arguments[0])].map(row => [...row.cells].map(c => c.textContent))"
    return page.execute_script(script, rows)


def go_to(page, /, **fields):
    """As a link within the page does, which saves loading it again."""
    script = "addEventListener('hashchange', () => arguments[1](), {once: true}); location.hash = arguments[0]"
    page.execute_async_script(script, urlencode(fields))


def set_width(page, width):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def cut_off(page, selector):
    """The texts that reach past the page's right edge, or past that of their own cell."""
    script = """
        const all = [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility());
        const edge = document.documentElement.clientWidth;
        const cut = all.filter((e) => e.getBoundingClientRect().right > edge || e.scrollWidth > e.clientWidth + 1);
        return [all.length, cut.map((each) => each.textContent)]"""
    count, cut = page.execute_script(script, selector)
    assert count
    return cut


def test_two_setups_outputs_stand_side_by_side_and_both_stay_open(both):
    find(both, "#query")[0].send_keys("2")
    for row in find(both, ".sentence")[:2]:
        both.execute_script("arguments[0].cells[2].click()", row)
    both.refresh()
    assert len(find(both, ".detail")) == 2
    searches = {"beam 1": "beam 1", "beam 4": "beam 4", "exact 1": "exact", "MBR 4": "mbr"}
    shown = texts(both, ".pair tr")
    assert shown[0] == ["Search", FIRST, SECOND] and ["Search", SECOND, FIRST] in shown
    for name, search in searches.items():
        assert [name, text(FIRST, search, 2), text(SECOND, search, 2)] in shown
    left, right = (cell.rect for cell in find(both, ".pair td.text")[:2])
    assert left["y"] == right["y"] and left["x"] < right["x"]


def test_among_five_setups_the_reader_chooses_the_other_one_and_folded_findings_are_printed(chromium, distribution):
    chromium.get(f"{(distribution / 'index.html').as_uri()}#line=2&of=all")
    click(chromium, ".beside option", "labels")
    assert chromium.switch_to.active_element.tag_name == "select"
    assert texts(chromium, ".pair tr")[:2] == [["Search", "all", "labels"], ["beam 1", "a b x", "yes"]]
    assert "beside=labels" in chromium.current_url
    script = "return [...document.querySelectorAll('.findings li')].every((each) => each.checkVisibility())"
    for media in ("print", ""):
        chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
        assert chromium.execute_script(script) == (media == "print")


def test_text_in_a_row_can_be_selected(both):
    cell = find(both, ".sentence > .text")[0]
    both.execute_script("arguments[0].scrollIntoView({block: 'center'})", cell)
    x, y = 10 - cell.rect["width"] // 2, 12 - cell.rect["height"] // 2
    ActionChains(both, 0).move_to_element_with_offset(cell, x, y).click_and_hold().move_by_offset(
        70, 0
    ).release().perform()
    assert "train" in both.execute_script("return String(getSelection())") and not find(both, ".detail")
    ActionChains(both, 0).move_to_element_with_offset(cell, x + 95, y).double_click().perform()
    assert both.execute_script("return String(getSelection())").strip() == "leaves"


def test_a_sentence_is_found_by_its_number_and_by_a_beams_error(both):
    go_to(both, setup=FIRST, query="17")
    assert lines(both) == [17, 5]  # line 5 has 17 in its text
    go_to(both, setup=FIRST)
    for kind, expected in [("Beam 4 errs", [1, 2]), ("Beam 10 errs", []), ("Search error unknown", [17, 18])]:
        click(both, "#kind option", kind)
        assert lines(both) == expected
    assert [row[7] for row in texts(both, ".sentence")] == ["unknown", "1 of 3, 2 unknown"]
    click(both, ".sentence > .text")
    marks = {name: output.endswith("unproven") for name, output, _ in texts(both, ".pair tbody tr")}
    assert [name for name in marks if marks[name]] == ["exact 1", "exact 5"]


def test_a_copied_link_leads_to_its_sentence_after_the_menu_was_used(both):
    go_to(both, setup=SECOND, line=20, at="provenance")
    click(both, ".sentence[aria-expanded=true] .copy")
    wait_for(both, lambda: find(both, ".sentence[aria-expanded=true] .copy")[0].text == "Copied")
    both.execute_script("document.body.prepend(document.createElement('textarea'))")
    find(both, "textarea")[0].send_keys(Keys.META if sys.platform == "darwin" else Keys.CONTROL, "v")
    link = find(both, "textarea")[0].get_property("value")
    both.get("about:blank")
    both.get(link)
    wait_for(both, lambda: on_screen(both, ".detail"))
    assert both.execute_script("return [...document.activeElement.cells].map(c => c.textContent)")[:2] == [SECOND, "20"]


def test_focus_follows_the_menu_after_a_choice(both):
    go_to(both, filter="error")
    for _ in range(2):  # the second time, the address does not change
        find(both, "nav a[href$=quality-section]")[0].send_keys(Keys.ENTER)
        wait_for(both, lambda: both.switch_to.active_element.get_attribute("id") == "quality-section")
    for _ in range(2):  # the second time, there is no further page
        find(both, "#next")[0].send_keys(Keys.ENTER)
        assert both.switch_to.active_element.get_attribute("id") == "next" and "page=2" in both.current_url


@pytest.mark.parametrize("width", [640, 400])
def test_a_narrow_screen_shows_and_marks_the_token_where_a_beam_lost_the_mode(both, width):
    set_width(both, width)
    go_to(both, line=TRACED)
    assert cut_off(both, "#browser td, #browser mark") == []
    (lost,) = find(both, ".lost")
    assert lost.get_attribute("innerHTML") == "der 😀 Zug xxx fährt um <mark>ac</mark>ht Uhr ab"


@pytest.mark.parametrize(("media", "width"), [("print", 680), ("screen", 640)])  # 680 is A4 with margins of 15 mm
def test_tables_are_whole_on_paper_and_on_a_narrow_screen(both, media, width):
    set_width(both, width)
    both.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
    assert cut_off(both, ".scroll, th, td") == []
