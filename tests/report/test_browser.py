"""The page in a real browser, alone in a folder."""

import json
import shutil
from urllib.parse import urlencode

import pytest
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.chromium import start_chromium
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


def click(page, selector, text=""):
    target = next(element for element in find(page, selector) if element.text.startswith(text))
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
    target.click()


def lines(page):
    return [int(cell.text) for cell in find(page, ".sentence > td:nth-child(2)")]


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
    rows = [[cell.text for cell in find(row, "td")] for row in find(page, ".detail table tr")]
    assert ["2", "a b c d X", "-50.0000"] in rows
    assert ["1", "a b c d e", "-1.0498", "100"] in rows
    assert ["1", "a b x y", "-1.6094", "0.2", "error: lost the mode at step 3, “c”, 0.22 below its last entry"] in rows
    assert ["100", "a b c d e", "-1.0498", "0.351", "found the mode"] in rows
    assert [mark.text for mark in find(page, ".detail mark")] == ["x y"]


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
        return [[cell.text for cell in find(row, "td")] for row in find(chromium, ".detail tr")]

    chromium.get_log("browser")
    shown = opened("line=2&of=all")
    assert ["12", "g h i j k", "70.00"] in shown and ["4", MARKUP, "-3.0000"] in shown
    assert ["2?", MARKUP, "0.1000"] in opened("setup=labels&order=-probability&line=2")
    assert [[cell.text for cell in find(row, "td")][4::4] for row in find(chromium, ".sentence")] == [
        ["proven", "0.5 to 1"],
        ["proven", "0.1234 to 0.1241"],
        ["no output exists", "0 to 0"],
    ]
    opened("filter=wide-bounds")
    assert lines(chromium) == [2, 2] and find(chromium, "#sentences img") == [] == chromium.get_log("browser")
