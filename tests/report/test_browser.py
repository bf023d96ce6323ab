"""The page in a real browser, alone in a folder."""

import json
import shutil

import pytest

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
    assert [url for url in requests if not url.startswith("data:")] == [address]


def find(page, selector):
    return page.find_elements("css selector", selector)


def click(page, selector, text=""):
    target = next(element for element in find(page, selector) if element.text.startswith(text))
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
    target.click()


def lines(page):
    return [int(cell.text) for cell in find(page, ".sentence > td:nth-child(2)")]


def test_every_figure_shows(page):
    assert page.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 17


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
    assert ["1", "a b x y", "-1.6094", "0.2", "error: leaves the mode at token 3"] in rows
    assert ["100", "a b c d e", "-1.0498", "0.351", "found the mode"] in rows
    assert [mark.text for mark in find(page, ".detail mark")] == ["x y"]
