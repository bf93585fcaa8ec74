"""Archives keep loading as mdpc changes, and no forged one does harm."""

import io
import json
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.lib import format as npy

import mdpc
from mdpc.base import limits

# Written once, and never again, from this spec:
#   discount 1/2, horizon 2, final reward x, var x in 0..2, start { x' ~ {0: 1/3, 1: 2/3} }
#   observe x / 2, action wait { stay }, policy keen { otherwise: {go: 0.5, wait: 0.5} }
#   action go { 0.25: reward ~ normal(4, 2), x' = 2, end, otherwise: x' = 1 - x }
SAMPLE = Path(__file__).with_name("version_1.npz")


def edited(tmp_path, header=(), **changes):
    arrays = dict(np.load(SAMPLE))
    fields = json.loads(arrays["header"].tobytes()) | dict(header)
    arrays |= {"header": np.frombuffer(json.dumps(fields).encode(), np.uint8), **changes}
    np.savez(tmp_path / "m.npz", **{name: x for name, x in arrays.items() if x is not None})
    return tmp_path / "m.npz"


def test_version_1_still_loads():
    model = mdpc.load(SAMPLE)
    # With one step left, going is worth 11/8 in x=0 and 1 in x=1.
    assert dict(mdpc.solve(model).V) == {"x=0": Fraction(11, 8), "x=1": Fraction(97, 64)}
    assert mdpc.evaluate(model, "keen", step=1).V["x=1"] == Fraction(3, 4)
    (ending,) = [x for x in model.law.of(model.choice(0, "go")) if x.ended]
    assert (ending.reward, ending.noise.variance) == (4, 4)
    assert mdpc.make_env(model, observation="vector").observation_space.high.tolist() == [2, 1]


def test_the_arguments_of_from_arrays(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.ones((2, 1, 1)), R=[[1, 3]], discount=0.9)
    assert mdpc.solve(mdpc.load(tmp_path / "m.npz")).start_value == 30
    assert mdpc.solve(mdpc.load(tmp_path / "m.npz", discount=0.5)).start_value == 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 3}}, "has format version 3; this mdpc reads up to 2"),
        ({"header": {"discount": "3/2"}}, "`discount` is not valid"),
        ({"successor": None}, "it lacks `successor`"),
        ({"successor": np.full(6, 9)}, "`successor` is not valid"),
        ({"reward": np.ones(6)}, "`reward` differs from `reward_exact`"),
        ({"probability": np.full(6, 0.3), "probability_exact": None}, "sum to 0.3, not 1"),
        ({"states": np.array([[1], [1]])}, "`states` is not valid"),
        ({"action": np.array([{}] * 4)}, "pickled objects"),
    ],
)
def test_damage_is_named(changes, message, tmp_path):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.load(edited(tmp_path, **changes))


def test_an_array_that_claims_terabytes_is_refused(tmp_path):
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("P.npy", header.getvalue())
    with pytest.raises(mdpc.LimitError, match="takes 8,000,000,000,000 bytes"):
        mdpc.load(tmp_path / "m.npz")


def test_an_archive_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 1_000_000)
    np.savez_compressed(tmp_path / "m.npz", P=np.zeros(100_000), R=np.zeros(100_000))
    with pytest.raises(mdpc.LimitError, match="unpacks to 1,600,256 bytes"):
        mdpc.load(tmp_path / "m.npz")


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("number", ["1e400", "-1e400", "1e-400"])
@pytest.mark.parametrize("name", ["m.npz", "m.mdp", "m.prism", "m.graphml"])
def test_numbers_beyond_floats(tmp_path, name, number):
    text = f"horizon 1\nfinal reward {number}\nstate A {{ action go {{ reward {number} }} }}"
    if name in ("m.npz", "m.mdp"):
        mdpc.save(mdpc.parse(text), tmp_path / name, flat=True)
        assert mdpc.solve(mdpc.load(tmp_path / name)).start_value == 2 * Fraction(number)
    else:
        with pytest.raises(mdpc.SpecError, match="beyond the range of floats"):
            mdpc.save(mdpc.parse(text), tmp_path / name)
