"""The HTML report, driven in Chromium and Firefox with no network."""

import shutil
from fractions import Fraction
from pathlib import Path

import pytest

import mdpc
from mdpc.cli import main

pytest.importorskip("selenium")
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from tests.visualization import browsing

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz"),
]
SPECS = Path(__file__).parents[2] / "specs"
MACHINE = """
param p in (0, 1) = 0.3
average reward
minimize cost
var wear in 0..4
start wear = 0
action run {
  worse ~ bernoulli(p)
  wear' = min(4, wear + (1 if worse else 0))
  cost wear * wear
}
action repair { wear' = 0, cost 12 }
policy lazy { otherwise: {run: 1 - p, repair: p} }
expect V(start) > 0
"""
# The elements that reach past the window, or that hide some of their content sideways.
OVERFLOWING = """
const width = document.documentElement.clientWidth;
const hides = (x) => x.clientWidth && x.scrollWidth > x.clientWidth + 1;
return [...document.querySelectorAll("body *:not(svg *, select, option, input)")]
  .filter((x) => x.getBoundingClientRect().right > width + 1 || hides(x))
  .map((x) => x.outerHTML.slice(0, 80));
"""


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path
        browser.get(path.as_uri())
        self.wait()

    def wait(self):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: self.all(".ready"))

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(x => x.textContent)"
        return self.browser.execute_script(script, selector)

    def numbers(self, selector):
        return [Fraction(x.split("≈")[-1].replace("−", "-")) for x in self.texts(selector)]

    def slide(self, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.browser.execute_script(script, self.all("#slider")[0], value)

    def search(self, text):
        (box,) = self.all("#search")
        box.clear()
        box.send_keys(text)

    def overflowing(self, width):
        """In a frame, since a desktop browser has no window as narrow as a phone."""
        holder = self.path.with_name("holder.html")
        holder.write_text(f'<iframe src="{self.path.name}" width={width} height=800></iframe>')
        self.browser.get(holder.as_uri())
        self.browser.switch_to.frame(0)
        self.wait()
        return self.browser.execute_script(OVERFLOWING)

    @property
    def marked(self):
        return self.texts("td.best.name")

    @property
    def setting(self):
        (text,) = set(self.texts("[data-setting]"))
        return text.removeprefix(" = ")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    needs = {
        "chromium": browsing.PROGRAM and browsing.DRIVER,
        "firefox": browsing.FIREFOX and browsing.GECKODRIVER,
    }
    if not needs[request.param]:
        pytest.skip(f"needs {request.param} and its driver")
    with getattr(browsing, request.param)() as driver:
        driver.set_window_size(1280, 1000)
        yield driver


@pytest.fixture
def opened(browser, tmp_path):
    def open_report(command, spec, *arguments, code=0):
        """`spec` is a file's name, or a spec's text."""
        path, file = tmp_path / "report.html", tmp_path / "model.mdp"
        if "\n" in str(spec):
            file.write_text(spec, encoding="utf-8")
        else:
            file = SPECS / spec
        flag = "-o" if command == "show" else "--report"
        assert main([command, str(file), *map(str, arguments), flag, str(path)]) == code
        return Page(browser, path)

    yield open_report
    assert browser.name == "firefox" or browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_moving_gamma_across_three_fifths_flips_the_marked_action(opened):
    page = opened("show", "invest.mdp")
    assert page.marked == ["invest", "collect"]
    page.slide("0.599")
    assert page.marked == ["cash_out", "collect"]
    assert page.texts("td.q") == ["3", "2.995", "1.996", "5"]
    assert "cash_out" in page.texts(".live .node.best")[0]
    page.all("#slider")[0].send_keys(Keys.RIGHT)
    assert page.marked == ["cash_out", "invest", "collect"]
    page.all("#slider")[0].send_keys(Keys.RIGHT)
    assert page.marked == ["invest", "collect"]
    assert page.texts("td.v") == ["3.005", "5"]
    page.all("[data-way='-1']")[0].click()
    assert page.setting == "3/5" and len(page.marked) == 3


def test_the_report_has_every_part(opened):
    page = opened("show", "invest.mdp")
    assert page.texts("h2") == [
        "Values and policy",
        "Pictures",
        "Closed forms",
        "Equations",
        "Claims",
        "Spec",
    ]
    assert page.texts("#equations .equation") == [
        "V(A) = max(3, γ·V(B), −0.4 + γ·0.8·V(B))",
        "V(B) = 5",
    ]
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
        shown = page.numbers("td.q")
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
    assert page.marked == [f'say("{markup}")'] and page.texts("td.v") == [str(len(markup))]


def test_verify_and_learn_write_reports(opened, tmp_path):
    table = tmp_path / "q.csv"
    page = opened("learn", "invest.mdp", "--discount", 0.5, "--steps", 3000, "-o", table)
    assert len(page.all("#learning img")) == 5
    page = opened("verify", "invest.mdp", "--q", table, code=1)
    assert page.texts("#verdict .badge") == ["✗ fail"] and page.all("#verdict img")


def test_any_state_has_its_equation(opened):
    page = opened("show", "gridworld.mdp")
    assert sum(x.startswith("V(row=4,col=4) =") for x in page.texts("#equations .equation")) == 1
    page.search("col = 4, row=4")
    assert page.texts("#state h3") == ["row=4,col=4"]
    listed = page.texts("#state .equation")
    assert listed[0] == "V(s) = maxₐ Q(s, a)"
    assert {"Q(s, a) = γ·V(row=3,col=4)", "Q(s, a) = −1 + γ·V(row=4,col=4)"} < set(listed)
    page.all("#state a")[0].click()
    assert page.texts("#state h3") == ["row=3,col=4"]


def test_a_cost_has_its_sign_in_the_equation(opened):
    page = opened("show", "fuel_budget.mdp")
    assert page.texts("#state .equation") == [
        "V(s) = Σₐ π(a|s)·Q(s, a)",
        "Q(s, a) = 1 + 0.1·V(Road)",
        "Q(s, a) = 1 + 0.5·V(Road)",
    ]
    assert page.texts("td.mark") == ["π = 0.25", "π = 0.75"]


def test_every_state_can_be_found_or_clicked(opened):
    page = opened("show", "car_rental.mdp", "--state", "first=15,second=3")
    assert page.texts("#state h3") == ["first=15,second=3"]
    assert page.texts("#state .best .line > b") == ["move(4)"]
    page.search("first=1")
    assert page.texts("#found") == ["21 states"]
    page.search("nowhere")
    assert page.texts("#found") == ["no state"] and not page.all("#table a")
    page.search("first=10,second=10")
    cell = page.all(".selection")[0]
    ActionChains(page.browser).move_to_element_with_offset(
        cell, 2 * cell.rect["width"], 0
    ).click().perform()
    assert page.texts("#state h3") == ["first=12,second=10"]
    page.all("canvas")[0].send_keys(Keys.UP)
    assert page.texts("#state h3") == ["first=12,second=11"]


def test_tens_of_thousands_of_states_make_a_small_page(opened):
    page = opened(
        "show",
        "discount 1\nminimize cost\nvar x in 0..199\nvar y in 0..199\nstart x = 199, y = 199\n"
        "terminal x + y == 0\naction left when x > 0 { x' = x - 1, cost 1 }\n"
        "action down when y > 0 { y' = y - 1, cost 2 }\n",
    )
    assert page.path.stat().st_size < 1_500_000
    page.search("x=3,y=7")
    assert page.numbers("td.v") == [17]
    assert page.texts("#state .equation")[1:] == [
        "Q(s, a) = 1 + V(x=2,y=7)",
        "Q(s, a) = 2 + V(x=3,y=6)",
    ]


LONG_NAME = "a_very_long_name_" * 5
LONG_NAMES = f"""discount 0.9
start {LONG_NAME}
state {LONG_NAME} {{ action {LONG_NAME}2 {{ reward 1/7 }} }}
"""


@pytest.mark.parametrize(
    "command",
    [
        ("show", "gridworld.mdp"),
        ("show", "sysadmin.mdp"),
        ("show", "bus_engine.mdp"),
        ("show", "risky_bet.mdp", "--risk", "--rules", "--occupancy"),
        ("show", MACHINE, "--policy", "lazy"),
        ("show", LONG_NAMES),
        ("show", "tiger.mdp"),
        ("show", "regulator.mdp"),
        ("learn", "cliff_walking.mdp", "--steps", 200, "--trace"),
    ],
    ids=["grid", "arrays", "entropy", "risk", "average", "names", "pomdp", "regulator", "learning"],
)
def test_nothing_overflows(opened, command):
    page = opened(*command)
    # A phone, a printed page and a desktop.
    assert [page.overflowing(width) for width in (390, 720, 1200)] == [[], [], []]


def test_print_shows_whole_tables(opened, browser):
    if browser.name == "firefox":
        pytest.skip("only Chromium emulates print")
    page = opened("show", "gridworld.mdp")
    hidden = (
        "return [...document.querySelectorAll('.scrolls')]"
        ".some(x => x.scrollHeight > x.clientHeight + 1)"
    )
    assert browser.execute_script(hidden)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        assert not browser.execute_script(hidden) and page.overflowing(720) == []
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


@pytest.mark.parametrize(("agent", "optimal"), [("mc-control", 0), ("q-learning", 2)])
def test_a_run_says_how_many_seeds_are_optimal(opened, agent, optimal):
    page = opened("learn", "cliff_walking.mdp", "--agent", agent, "--seeds", 2, "--steps", 60_000)
    assert page.texts("#learning .headline b") == [f"optimal in {optimal} of 2 seeds"]


def test_the_slider_and_the_page_agree_after_back(opened, browser):
    page = opened("show", "invest.mdp")
    page.all("#slider")[0].send_keys(Keys.HOME)
    browser.get("about:blank")
    browser.back()
    page.wait()
    gamma = page.all("#slider")[0].get_property("value")
    assert page.setting == gamma and page.numbers("td.q")[1] == 5 * Fraction(gamma)


def test_a_drag_snaps_and_the_pictures_and_header_follow(opened, browser):
    page = opened("show", "invest.mdp", "--depth", 2)
    drag = ActionChains(browser).click_and_hold(page.all("#slider")[0])
    drag.move_to_element_with_offset(page.all(".ticks i")[0], 4, -12).release().perform()
    assert page.setting == "3/5" and page.texts("#subtitle") == ["2 states, 4 choices; γ = 3/5"]
    page.slide("0.3")
    assert "Q = 1.5" in page.texts("#pictures #choice-1")[0]


def test_every_breakpoint_can_be_reached(opened):
    spec = (
        "param w in [0, 40] = 1\ndiscount 0.5\n"
        "action pick(k in 0..20) { reward k * w - k * k * 6 / 7, end }\n"
    )
    page, seen = opened("show", spec), []
    page.slide("0")
    for _ in range(20):
        page.all("[data-way='1']")[0].click()
        seen.append(page.marked)
    assert seen == [[f"pick({k})", f"pick({k + 1})"] for k in range(20)]
    Select(page.all("#breakpoints")[0]).select_by_index(1)
    page.all("#slider")[0].send_keys(Keys.RIGHT, Keys.LEFT)
    assert page.setting == "6/7"


def test_options_are_used(opened):
    page = opened("show", "gridworld.mdp", "--axes", "col", "--state", "row=2,col=1")
    assert Select(page.all(".controls select")[1]).first_selected_option.text == "row = 2"
    page = opened("show", "frozen_lake.mdp", "--tolerance", "1e-10", "--depth", 1)
    assert page.texts("[data-start]") == ["≈ 0.542025932"] and page.all("#pictures .live")
    page.slide("1")
    assert page.texts("[data-start]") == ["≈ 0.8235294118"]


@pytest.mark.parametrize(
    ("option", "message"), [("--axes=nonsense", "no variable"), ("--depth=0", "at least 1")]
)
def test_bad_options_are_refused(option, message, tmp_path, capsys):
    assert main(["show", str(SPECS / "gridworld.mdp"), option, "-o", str(tmp_path / "x.html")]) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_gain_and_bias_follow_the_slider(opened):
    page = opened("show", MACHINE)
    assert page.texts("#table th") == [
        "state",
        "gain",
        "bias",
        "action",
        "its gain",
        "its bias",
        "",
    ]
    page.slide("0.9")
    exact = mdpc.solve(mdpc.load(page.path.with_name("model.mdp"), {"p": "0.9"}))
    assert page.numbers("td.v")[::2] == pytest.approx(list(exact.V.values()), rel=1e-5)
    assert page.numbers("td.v")[1::2] == pytest.approx(list(exact.bias.values()), rel=1e-5)


def test_a_random_policy_shows_its_probabilities(opened):
    page = opened("show", "invest.mdp", "--policy", "mostly_invest")
    assert page.texts("td.mark") == ["π = 0.2", "π = 0.8", "", "π = 1"]
    assert "π = 0.8" in page.texts("#choice-1")[0]
    page = opened("show", MACHINE, "--policy", "lazy")
    assert page.texts("#state .mark") == ["π = 1 − p", "π = p"]


def test_the_key_tells_the_goal_from_the_holes(opened):
    key = opened("show", "frozen_lake.mdp").texts(".key > span")
    assert {"start", "★terminal, reward 1 on arrival", "■terminal, reward 0 on arrival"} < set(key)


def test_a_bad_claim_costs_only_its_row(opened):
    page = opened(
        "show",
        "discount 0.5\nvar x in 0..3\nstart x = 0\naction stay { reward 1 }\n"
        "expect V(x = 3) == 2\nexpect V(start) == 2\n",
    )
    assert page.texts(".badge") == ["? inconclusive", "✓ holds"]
    assert "x=3" in page.texts("#claims td .remark")[0]


def test_exact_numbers_are_shown_as_they_are(opened):
    page = opened(
        "show",
        "param g in [0, 1] = 0.5\ndiscount 0.5\naction a { reward 1234567, end }\n"
        "action b { reward 1234567 * g, end }\naction c { reward 12345678 * g / 7, end }\n",
    )
    assert page.texts("td.q")[:2] == ["1234567", "617283.5"]
    page.slide("0.9")
    assert page.texts("td.q") == ["1234567", "1111110.3", "≈ 1587301"]
