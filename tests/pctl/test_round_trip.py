"""What `convert` writes as PRISM reads back with the same value, under the property it names."""

import warnings
from pathlib import Path

import pytest

import mdpc
from mdpc.explore.search import giving_up_after

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.mdp"))
LARGEST = 2000


def read_back(model, path):
    with warnings.catch_warnings(action="ignore"):
        mdpc.save(model, path)
        text = path.read_text()
        asked = text.partition("\n")[0].removeprefix("// The start value: ")
        value = mdpc.solve(mdpc.load(path, property=asked), mode="numeric").start_value
    return -value if "its sign flipped" in text else value


@pytest.mark.slow
@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_every_small_spec(spec, tmp_path):
    try:
        with warnings.catch_warnings(action="ignore"), giving_up_after(LARGEST):
            model = mdpc.load(spec, entropy=0).fully_observed()
        model.require_finite("PRISM")
    except (mdpc.LimitError, mdpc.SpecError) as error:
        pytest.skip(str(error))
    if model.graph.choice_count > LARGEST or len(model.graph.successor) > 10 * LARGEST:
        pytest.skip("too large to write out quickly")
    expected = mdpc.solve(model, mode="numeric").start_value
    assert read_back(model, tmp_path / "out.prism") == pytest.approx(expected, rel=3e-6, abs=1e-9)


LOOP = """start A
state A {
  action wait { reward %s; 1: stay }
  action leave { reward %s; 0.5: goto B; 0.5: stay }
}
"""
MEASURED = """measure wear
state A { action fast { reward 3, wear += 2; 1: stay }
          action slow { reward 1; 1: stay } }
require total(wear) <= 1
"""


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("average reward\n" + LOOP % (1, 0) + "state B { action on { reward 2; 1: stay } }", 2),
        ("average reward\n" + LOOP % (-1, -5) + "state B { action on { reward -2; 1: stay } }", -1),
        ("discount 1\n" + LOOP % (0, 3) + "state B { action on { 1: stay } }", 6),
        ("discount 1\n" + LOOP % (0, -3) + "state B { action on { 1: end } }", 0),
        ("average reward\n" + MEASURED, 2),
        ("horizon 2\n" + MEASURED, 3),
        ("discount 0.5\n" + MEASURED, 3),
    ],
)
def test_long_run_totals_and_requirements(text, value, tmp_path):
    model = mdpc.parse(text.replace(";", "\n"))
    assert read_back(model, tmp_path / "out.prism") == pytest.approx(value)
