"""A reused graph gives what exploring afresh gives."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flint import fmpq

import mdpc
from mdpc.explore.build import build_model
from mdpc.explore.interpolation import Interpolation, degree_in
from mdpc.sweeps import worker

SPECS = Path(__file__).parents[2] / "specs"
HEAD = "param p in [0, 1] = 0.5\nparam c = 2\ndiscount 0.9\nvar x in 0..4\nstart x = 0\n"
STEP = "x' = min(x + 1, 4)"
# An action's steps, and their degree in p.
BODIES = [
    (f"{STEP}, reward c * x", 0),
    (f"p: {STEP}\notherwise: x' = 0\nreward x", 1),
    (f"{STEP}, reward p * x - 1", 1),
    (f"{STEP}, reward (p - 1/2)^2 * x / c", 2),
    (f"p: {STEP}\notherwise: stay\nreward 3 * p * x'", 2),
    ("a ~ bernoulli(p), b ~ bernoulli(1 - p), x' = 4 if a and b else 1 if a else 0, reward x", 2),
    (f"p * x / 4 + 1/8: x' = 0\notherwise: {STEP}\nreward x", 1),
    (f"{STEP}, reward sum(p * i for i in 0..x)", 1),
    (f"{STEP}, reward [p, 1, p * p, 0, 2][x]", 2),
    (f"{STEP}, reward ~ normal(x, p - 1/4)", 0),
    (f"{STEP}, reward min(p, 1/2) * x", None),
    (f"{STEP}, reward abs(p - x / 4)", None),
    (f"{STEP}, reward x / (p - 1/2)", None),
    (f"{STEP}, reward p^x", None),
    (f"(2 * p - 1)^2: {STEP}\notherwise: x' = 0\nreward x", None),
    ("x' ~ binomial(4, p), reward x", None),
    ("x' ~ poisson(p, max=4), reward x", None),
    ("let w = 1, let n = 0\nwhile n < x max 9 { n = n + 1, w = w * p }\nreward w\n" + STEP, None),
    ("x' = 0\nwhile x' < x max 9 { a ~ bernoulli(p), x' = x' + (2 if a and x' < 3 else 1) }", None),
]


def spec(body):
    return f"{HEAD}action go {{\n{body}\n}}\naction rest {{ reward 1/2, {STEP} }}"


def outcome(point):
    return point.error or (point.solved.start, point.solved.states)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize(("body", "degree"), BODIES)
def test_reuse_changes_no_exact_value_and_no_error(body, degree):
    model = mdpc.parse(spec(body), {"p": 0.3})
    if "normal" not in body:
        assert degree_in(model.origin.program, "p") == degree
    options = {"states": "all", "workers": 1}
    reused, fresh = (mdpc.sweep(model, {"p": "0..1@17"}, reuse=x, **options) for x in (True, False))
    if model.is_rational:
        assert list(map(outcome, reused)) == list(map(outcome, fresh))
    else:
        assert [x.start_value for x in reused] == pytest.approx([x.start_value for x in fresh])


def test_policies_starts_and_final_rewards_move_too():
    text = (
        "param p in [0, 1] = 0.5\nhorizon 2\nvar x in 0..1\nstart { x' ~ {0: p, 1: 1 - p} }\n"
        "final reward 8 * p * x\naction a { reward 1 }\naction b { x' = 1 }\n"
        "policy mix { otherwise: {a: p, b: 1 - p} }"
    )
    result = mdpc.sweep(mdpc.parse(text), {"p": "0..1@13"}, policy="mix", workers=1)
    for point in result:
        p = point.settings["p"]
        assert point.start_value == 2 * p + 8 * p * (1 - p**3)
    for point in mdpc.sweep(mdpc.parse(text), {"p": "0..1@13"}, workers=1):
        p = point.settings["p"]
        assert point.start_value == p * max(2, 1 + 8 * p) + (1 - p) * (2 + 8 * p)


@pytest.mark.parametrize("emitter", ["python", "native"])
@pytest.mark.parametrize(("body", "degree"), [BODIES[1], BODIES[3], BODIES[4], BODIES[5]])
def test_interpolated_floats_are_within_their_stated_errors(body, degree, emitter):
    def explored(p):
        return build_model(mdpc.parse(spec(body), {"p": str(p)}).origin.program, emitter)

    nodes = [fmpq(1, 7), fmpq(6, 7), fmpq(1, 2)][: degree + 1]
    line, value = Interpolation(nodes, list(map(explored, nodes))), fmpq(3, 11)
    truth = explored(value)
    for got, true in zip(
        line.at(value, truth.objective).dynamics[1:], truth.dynamics[1:], strict=True
    ):
        assert list(got.exact) == list(true.exact)
        floats, errors = got.rounded.values, got.rounded.errors()
        for near, error, exact in zip(floats, errors, true.exact, strict=True):
            assert abs(Fraction(near) - Fraction(str(exact))) <= error < 1e-12


@pytest.mark.parametrize(
    ("name", "values", "most"), [("alpha", "0..1@50", 9), ("gamma", "0..0.9@50", 1)]
)
def test_few_points_are_explored(monkeypatch, name, values, most):
    built = []
    monkeypatch.setattr(worker, "build", lambda x, real=worker.build: built.append(x) or real(x))
    mdpc.sweep(SPECS / "recycling_robot.mdp", {name: values}, workers=1)
    assert 1 <= len(built) <= most


def test_warm_starts_keep_the_bounds_true():
    text = (SPECS / "tandem_queue.mdp").read_text(encoding="utf-8").replace("0.25: ", "rate: ")
    model = mdpc.parse(f"param rate = 0.25\n{text}", {"SIZE": 5})
    over = {"rate": [*np.arange(0, 31, 3) / 100, 0.001, 0.29]}
    warm = mdpc.sweep(model, over, mode="numeric", workers=1)
    exact = mdpc.sweep(model, over, mode="exact", reuse=False, workers=1)
    for ours, true in zip(warm, exact, strict=True):
        assert ours.solved.start.lower <= true.start_value <= ours.solved.start.upper
