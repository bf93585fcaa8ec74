"""Each spec in bad/ gives exactly the message beside it. Those called warn_… only warn."""

import warnings
from pathlib import Path

import pytest

import mdpc

BAD = Path(__file__).parent / "bad"


@pytest.mark.parametrize("name", sorted(path.name for path in BAD.glob("*.mdp")))
def test_message(name, monkeypatch):
    monkeypatch.chdir(BAD)
    if name.startswith("warn_"):
        with pytest.warns(mdpc.SpecWarning) as caught:
            mdpc.load(name)
        message = "\n\n".join(str(warning.message) for warning in caught)
    else:
        with pytest.raises(mdpc.SpecError) as refusal:
            mdpc.load(name)
        message = str(refusal.value)
    assert message + "\n" == Path(name).with_suffix(".txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "steps",
    [
        "0.5: x' = 1\n0.5: stay",
        "if x == 0 { x' = 1 } else { stay }",
        "  0.5: x' = 1\n  0.5: end\n  reward 1",
        " 0.5: x' = 1\n0.25: end\n 1/4: stay",
    ],
)
def test_sound_steps_give_no_warning(steps):
    with warnings.catch_warnings(action="error"):
        model = mdpc.parse(f"discount 0.9\nvar x in 0..1\naction go {{\n{steps}\n}}")
    assert model.warnings == []


def test_a_flood_of_errors_is_cut_short():
    states = "".join(f"state s{n} {{ action go {{ goto t{n} }} }}\n" for n in range(500))
    with pytest.raises(mdpc.SpecError) as refusal:
        mdpc.parse(f"discount 0.9\n{states}")
    assert len(refusal.value.diagnostics) < 110
    assert str(refusal.value).endswith("note: checking stopped here")
