"""One line in the table of front ends serves `load`, sweeps and the help text."""

import math
from pathlib import Path

import pytest

import mdpc
from mdpc import cli
from mdpc.io import loading, saving

COIN = """
dtmc
const double bias = pow(2, -0.5);
module coin
  side : [0..2];
  [] side=0 -> bias : (side'=1) + REST : (side'=2);
  [] side>0 -> true;
endmodule
"""


def test_a_new_front_end_is_one_line(monkeypatch, tmp_path):
    def load(request):
        reward = float(Path(request.name).read_text())
        return mdpc.from_arrays([[[1]]], [[reward]], request.settings.discount)

    added = loading.FrontEnd(".bandit", load, (".bandit",))
    monkeypatch.setattr(loading, "FRONT_ENDS", (*loading.FRONT_ENDS, added))
    (path := tmp_path / "arm.BANDIT").write_text("3")
    assert mdpc.solve(mdpc.load(path, discount=0.5)).start_value == 6
    swept = mdpc.sweep(path, {"discount": [0.5, 0.75]}, workers=1)
    assert swept.to_dataframe()["start_value"].tolist() == [6, 12]
    assert loading.readable_formats().endswith(", .npz or .bandit file, or gym:ID")
    with pytest.raises(mdpc.SpecError, match="takes no property"):
        mdpc.load(path, property="1")


def test_the_list_of_commands_names_every_writer():
    text = Path(cli.__file__).read_text()
    assert all(suffix in text for suffix in saving.WRITERS)


def coin(rest):
    return mdpc.parse(COIN.replace("REST", rest), property="P=? [ F side=1 ]")


def test_prism_takes_irrational_probabilities():
    assert mdpc.solve(coin("1-bias")).start_value == pytest.approx(1 / math.sqrt(2), rel=1e-12)


def test_an_irrational_sum_that_misses_1_is_not_passed_over():
    with pytest.warns(mdpc.SpecWarning, match="scaled to sum to 1"):
        coin("0.292893")
    with pytest.raises(mdpc.SpecError, match=r"sum to ≈ 0\.907106781, not 1"):
        coin("0.2")
