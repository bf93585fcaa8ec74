"""Arrays in and out, against closed forms and a plain dense solver."""

import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flint import fmpq
from scipy import sparse

import mdpc
from mdpc.io.floats import ImportedFloats, simplest_fraction

SPECS = Path(__file__).parents[2] / "specs"
# The MDP Toolbox's forest example, and the values that its manual gives at discount 0.9.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])
FOREST = [Fraction("26.244"), Fraction("29.484"), Fraction("33.484")]
PAIRS = {"state_indices": [0, 1, 2] * 2, "action_indices": [0, 0, 0, 1, 1, 1]}
BY_STEP = np.broadcast_to(R.T[:, :, None], P.shape)


def values(*arguments, **options):
    return list(mdpc.solve(mdpc.from_arrays(*arguments, **options)).V.values())


@pytest.mark.filterwarnings("error::mdpc.SpecWarning")
@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        (P, R, {}),
        (P.tolist(), R.tolist(), {}),
        (P.astype(np.float32), R.astype(np.float32), {}),
        (np.asfortranarray(P).astype(">f8"), sparse.csr_array(R), {}),
        (np.vectorize(lambda x: Fraction(str(x)))(P), R, {}),
        ([sparse.coo_array(P[0]), P[1]], BY_STEP, {}),
        (np.array([*map(sparse.csr_matrix, P)], object), [*map(sparse.lil_array, BY_STEP)], {}),
        (P.reshape(6, 3), R.T.reshape(6), PAIRS),
        (sparse.csc_array(P.reshape(6, 3)), BY_STEP.reshape(6, 3), PAIRS),
    ],
)
def test_layouts(transitions, rewards, options):
    assert values(transitions, rewards, 0.9, **options) == FOREST


def test_options():
    assert values(P, -R, "9/10", minimize=True) == [-x for x in FOREST]
    assert values(P, R, horizon=1, final_reward=[10, 0, 0]) == [10, 11, 12]
    assert values(P, [1, 2, 3], 0, terminal=[1]) == [1, 0, 3]
    assert values(P, np.where([0, 1], R, -np.inf), 0.9) == [0, 1, 2]
    for start, weights in (2, [0, 0, 1]), ({0: 0.25, 2: 0.75}, [1, 0, 3]), (None, [1, 1, 1]):
        solution = mdpc.solve(mdpc.from_arrays(P, R, 0.9, start=start))
        assert solution.start_value == np.dot(FOREST, weights) / sum(weights)
    assert (solution.policy[0], solution.Q[2, 1]) == (0, 2 + FOREST[0] * Fraction(9, 10))


def test_the_arrays_are_copied():
    transitions, rewards = sparse.csr_array(P.reshape(6, 3)), R.T.reshape(6).astype(float)
    model = mdpc.from_arrays(transitions, rewards, 0.9, **PAIRS)
    transitions.data[:], rewards[:] = 0, 0
    assert list(mdpc.solve(model).V.values()) == FOREST


def test_a_large_sparse_model_stays_sparse():
    count = 300_000
    model = mdpc.from_arrays([sparse.eye_array(count)], np.ones(count), 0.5)
    assert len(model.graph.successor) == count


def test_simplest_fractions():
    assert [simplest_fraction(x) for x in (0.1 + 0.2, 1 - 2 / 3, -1e17, 2.5)] == [
        fmpq(3, 10),
        fmpq(1, 3),
        -(10**17),
        fmpq(5, 2),
    ]


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("count", [300, 10_000], ids=["interpreted", "compiled"])
def test_floats_lie_within_their_stated_error(kind, count):
    generator, reach = np.random.default_rng(1), np.finfo(kind).maxexp - 2
    floats = (
        generator.uniform(-1, 1, count) * 2.0 ** generator.integers(-reach, 12, count)
    ).astype(kind)
    numbers = ImportedFloats.of(floats).numbers()
    assert_enclosed(numbers)
    assert np.allclose(
        [float(x) for x in numbers.exact],
        floats.tolist(),
        rtol=5 * float(np.finfo(kind).eps),
        atol=1e-320,
    )


def assert_enclosed(numbers):
    rounded = numbers.rounded
    for exact, value, error in zip(numbers.exact, rounded.values, rounded.errors(), strict=True):
        assert abs(exact - fmpq(*value.as_integer_ratio())) <= fmpq(*error.as_integer_ratio())


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_rescaled_rows_sum_to_one_and_say_so(kind):
    generator = np.random.default_rng(2)
    transitions = generator.random((2, 9, 9)).astype(kind) ** 8
    transitions /= transitions.sum(axis=2, keepdims=True)
    with pytest.warns(mdpc.SpecWarning, match="rescaled"):
        model = mdpc.from_arrays(transitions, generator.normal(size=(2, 9, 9)).astype(kind), 0.99)
    assert (model.dynamics.probability.exact.reshape(18, 9).sum(axis=1) == 1).all()
    assert_enclosed(model.dynamics.probability)
    assert_enclosed(model.dynamics.reward)
    low, high = mdpc.solve(model, mode="numeric", tolerance=1e-9).start_bounds
    assert low <= mdpc.solve(model, mode="exact").start_value <= high


def changed(array, at, value):
    array = array.astype(float)
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "message"),
    [
        (changed(P, (0, 1, 0), 0.099), R, {}, "state 1, action 0 sum to 0.999, not 1"),
        (P.astype(np.float32).astype(float), R, {}, "held as float32"),
        (changed(P, (0, 1), [-0.1, 0.2, 0.9]), R, {}, "action 0 to state 0 is -0.1"),
        (changed(P, (1, 2, 1), np.nan), R, {}, "state 2, action 1 to state 1 is nan"),
        (changed(P, (1, 2, 1), np.inf), R, {}, "sum to inf"),
        (changed(P, (1, 2), 0), R, {}, "(?s)sum to 0, not 1.*reward of -inf"),
        (P, changed(R, (1, 1), np.nan), {}, "the reward of state 1, action 1 is nan"),
        (P, changed(R, 1, -np.inf), {}, "state 1 has no available action"),
        (P.transpose(1, 0, 2), R, {}, r"P.transpose\(1, 0, 2\)"),
        (P, R.T, {}, r"R must have the shape \(3, 2\)"),
        ([[1], [0, 1]], R, {}, "rows of equal length"),
        (P * 1j, R, {}, "real numbers"),
        (P, R, {"discount": 1.5}, "from 0 to 1"),
        (P, R, {"discount": None}, "has no discount"),
        (P, R, {"horizon": 2.5}, "whole number"),
        (P, R, {"start": 3}, "start must give states from 0 to 2"),
        (P, R, {"start": [0.5, 0.4, 0]}, "the start sum to 0.9"),
        (P[0], R[:, 0], {"state_indices": [0, 1, 1], "action_indices": [0] * 3}, "rows 1 and 2"),
        (P[0], R[:, 0], {"state_indices": [0, 1, 3], "action_indices": [0] * 3}, "from 0 to 2"),
        (P[0], R[:, 0], {"state_indices": [0, 1, 2]}, "action_indices must have one entry"),
    ],
)
def test_faults_are_named(transitions, rewards, options, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.from_arrays(transitions, rewards, **{"discount": 0.9} | options)


@pytest.mark.parametrize(
    "name", ["invest", "frozen_lake", "cliff_walking", "inventory", "sysadmin"]
)
def test_exported_arrays_have_the_same_values(name):
    model = mdpc.load(SPECS / f"{name}.mdp")
    expected, arrays = mdpc.solve(model), mdpc.to_arrays(model, sparse=False)
    V = np.zeros(len(arrays.R))
    for _ in range(arrays.horizon or 3000):
        V = (arrays.R + arrays.discount * (arrays.P @ V).T).max(axis=1)
    assert V[: model.states.index_count] == pytest.approx(np.nan_to_num(expected.V.to_numpy()))
    assert arrays.start @ V == pytest.approx(float(expected.start_value))
    for layout in "toolbox", "pairs":
        fields = mdpc.to_arrays(model, layout)._asdict()
        fields["terminal"] = fields.pop("absorbing")
        with warnings.catch_warnings(action="ignore"):
            back = mdpc.solve(mdpc.from_arrays(**fields))
        assert float(back.start_value) == pytest.approx(float(expected.start_value))
