"""The HTML report, driven in Chromium with no network."""

import shutil
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc
from mdpc.cli import main

pytest.importorskip("selenium")
from selenium.webdriver import Keys

from tests.visualization.browsing import DRIVER, PROGRAM, chromium

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (PROGRAM and DRIVER and shutil.which("dot")), reason="needs Chromium and Graphviz"
    ),
]
SPECS = Path(__file__).parents[2] / "specs"


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get(path.as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.browser.execute_script(script, selector)

    def slide(self, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.browser.execute_script(script, self.all("#slider")[0], value)

    @property
    def marked(self):
        return self.texts("td.best:not([data-q], [data-mark])")


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture
def opened(browser, tmp_path):
    def open_report(command, spec, *arguments, code=0):
        path = tmp_path / "report.html"
        flag = "-o" if command == "show" else "--report"
        assert main([command, str(SPECS / spec), *map(str, arguments), flag, str(path)]) == code
        return Page(browser, path)

    yield open_report
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_moving_gamma_across_three_fifths_flips_the_marked_action(opened):
    page = opened("show", "invest.mdp")
    assert page.marked == ["invest", "collect"]
    page.slide("0.599")
    assert page.marked == ["cash_out", "collect"]
    assert page.texts("[data-q]") == ["3", "2.995", "1.996", "5"]
    assert "cash_out" in page.texts(".live .node.best")[0]
    page.all("#slider")[0].send_keys(Keys.RIGHT)
    assert page.marked == ["cash_out", "invest", "collect"]
    page.all("#slider")[0].send_keys(Keys.RIGHT)
    assert page.marked == ["invest", "collect"]
    assert page.texts("[data-v]") == ["3.005", "5"]
    page.all("button")[1].click()
    assert page.texts("#setting") == ["3/5"] and len(page.marked) == 3


def test_the_report_has_every_part(opened):
    page = opened("show", "invest.mdp")
    assert page.texts("h2") == ["Values and policy", "Closed forms", "Equations", "Claims", "Spec"]
    assert page.texts("math") == ["V(A)=max(3,γ⋅V(B),−0.4+γ⋅0.8⋅V(B))", "V(B)=5"]
    assert page.texts(".badge") == ["✓ holds"] * 9
    assert page.texts("#spec pre") == [(SPECS / "invest.mdp").read_text(encoding="utf-8")]
    assert all(image.get_property("naturalWidth") for image in page.all("img"))


@pytest.mark.parametrize(
    ("spec", "name", "more", "values"),
    [
        ("frozen_lake.mdp", "gamma", {}, ["0", "0.808", "0.809", "0.999", "1"]),
        ("gambler.mdp", "p", {"GOAL": 12}, ["0.001", "0.5", "0.999"]),
        ("recycling_robot.mdp", "alpha", {}, ["0", "0.3", "1"]),
    ],
)
def test_the_slider_agrees_with_exact_solves(opened, spec, name, more, values):
    settings = [f"--set={key}={value}" for key, value in more.items()]
    page = opened("show", spec, "--symbolic", name, *settings)
    for value in values:
        page.slide(value)
        solution = mdpc.solve(mdpc.load(SPECS / spec, {**more, name: value}), mode="exact")
        shown = [Fraction(x.removeprefix("≈ ").replace("−", "-")) for x in page.texts("[data-q]")]
        assert shown == pytest.approx(list(solution.Q.values()), rel=1e-5, abs=0)
        assert page.marked == [a for state, a in solution.Q if a in solution.best[state]]


def test_markup_in_a_spec_stays_text(opened, tmp_path):
    markup = "</script><script>document.title='ran'</script><!--<b id=x>&amp;"
    text = (
        f"# {markup}\nparam g in [0, 1) = 0.5\ndiscount g\n"
        f'action say(w in ["{markup}", "</svg></pre>"]) {{ reward len(w) }}\n'
        f'expect best(start) == {{say("{markup}")}}\n'
    )
    (spec := tmp_path / "<i>.mdp").write_text(text)
    page = opened("show", spec)
    page.slide("0")
    assert page.browser.title == "<i>" and not page.all("#x, h1 i")
    assert page.texts("#spec pre") == [text]
    assert page.marked == [f'say("{markup}")'] and page.texts("[data-v]") == [str(len(markup))]


def test_verify_and_learn_write_reports(opened, tmp_path):
    table = tmp_path / "q.csv"
    page = opened("learn", "invest.mdp", "--discount", 0.5, "--steps", 3000, "-o", table)
    assert len(page.all("#learning img")) == 2
    page = opened("verify", "invest.mdp", "--q", table, code=1)
    assert page.texts("#verdict .badge") == ["✗ fail"] and page.all("#verdict img")
