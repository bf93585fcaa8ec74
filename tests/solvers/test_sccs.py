"""Models made of many SCCs of all sizes, against SciPy's components and linear solves."""

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import mdpc
from mdpc.base import limits
from mdpc.native import threads
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.guess import guesser
from tests.solvers import array_models as shapes

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

ACTIONS, OUTCOMES = 3, 3


@pytest.fixture(autouse=True)
def floats_alone(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_FALLBACK_BRANCHES", 0)


def rings(seed, sizes, leaving=0.02):
    """Walks around rings, which now and then drop to an earlier one. State 0 is terminal."""
    rng = np.random.default_rng(seed)
    sizes = np.append(1, rng.permutation(sizes))
    first, size = (np.repeat(x, sizes)[:, None, None] for x in (np.cumsum(sizes) - sizes, sizes))
    count = len(size)
    shape = count, ACTIONS, OUTCOMES
    successors = first + (np.arange(count)[:, None, None] + rng.integers(-2, 4, shape)) % size
    successors[..., 0] = (first * rng.random(shape[:2])[..., None] ** 4)[..., 0]
    chances = rng.dirichlet(np.ones(OUTCOMES), shape[:2])
    chances[..., 0] = leaving
    chances[..., 1:] *= (1 - leaving) / chances[..., 1:].sum(axis=2, keepdims=True)
    name = np.append(0, 1 + rng.permutation(count - 1))
    rows = np.repeat((name[:, None] * ACTIONS + np.arange(ACTIONS)).ravel(), OUTCOMES)
    matrix = csr_array((chances.ravel(), (rows, name[successors].ravel())))
    matrix.resize(count * ACTIONS, count)
    rewards = rng.normal(size=count * ACTIONS)
    return shapes.Pairs.of(matrix, rewards)


def imported(pairs, discount, terminal=(0,)):
    return shapes.imported(pairs, discount, terminal=list(terminal))


def assert_is_optimal(solution, pairs, discount):
    size = pairs.P.shape[1]
    actions = list(solution.policy.values())
    acts = np.array([action is not None for action in actions])
    rows = np.arange(size) * (len(pairs.R) // size) + [action or 0 for action in actions]
    chain = csr_array(pairs.P)[rows] * (discount * acts[:, None])
    values = spsolve((eye_array(size) - chain).tocsc(), pairs.R[rows] * acts)
    bounds, noise = solution.V.vector, 1e-11 * np.abs(values).max()
    q = pairs.R + discount * (pairs.P @ values)
    assert (bounds.lower <= values + noise).all()
    assert (q <= bounds.upper[pairs.states] + noise)[acts[pairs.states]].all()
    assert (bounds.upper - bounds.lower).max() <= 1e-6 * np.abs(values).max()


MIXTURES = {
    "no loop": [1] * 3000,
    "small loops": [1, 2, 5, 30] * 100,
    "loops to bundle": [1, 3, 70, 150] * 45,
    "loops to share out": [1, 8, 200, 4500] * 2,
}


@pytest.mark.parametrize("discount", [0.999, 1])
@pytest.mark.parametrize("mixture", MIXTURES)
def test_bounds_hold(mixture, discount):
    pairs = rings(1, MIXTURES[mixture])
    assert_is_optimal(mdpc.solve(imported(pairs, discount), mode="numeric"), pairs, discount)


@pytest.mark.parametrize("mixture", MIXTURES)
def test_components_are_those_of_scipy(mixture):
    graph = imported(rings(2, MIXTURES[mixture]), 1).graph
    first = graph.first_branch[graph.first_choice]
    links = csr_array((np.ones(first[-1]), graph.successor, first), (graph.state_count,) * 2)
    count, labels = connected_components(links.tocoo(), connection="strong")
    number, finished, loops = Structure(graph).components()
    assert len(set(zip(labels, number, strict=True))) == count == number.max() + 1
    assert (number[graph.successor] <= np.repeat(number, np.diff(first))).all()
    assert np.array_equal(number[finished], np.sort(number))
    sizes = np.bincount(number)
    assert np.array_equal(loops[:, 1] - loops[:, 0], sizes[sizes > 1])


@pytest.mark.parametrize("share", [0.15, 0.3, 0.9])
@pytest.mark.parametrize("seed", range(3))
def test_end_components_are_what_is_left_when_nothing_leaves(seed, share):
    graph = imported(rings(seed, [1, 2, 3, 5] * 60, leaving=0), 1).graph
    inside = allowed = np.random.default_rng(seed).random(graph.choice_count) < share
    choice = np.repeat(np.arange(graph.choice_count), np.diff(graph.first_branch))
    source, target, size = graph.owners()[choice], graph.successor, graph.state_count
    for _ in range(graph.choice_count):
        links = csr_array((1.0 * inside[choice], (source, target)), (size, size))
        links.eliminate_zeros()
        labels = connected_components(links, connection="strong")[1]
        leaves = np.bincount(choice, labels[source] != labels[target]) > 0
        if not (inside & leaves).any():
            break
        inside = inside & ~leaves
    found = Structure(graph).end_components(allowed)
    assert inside.any() and np.array_equal(found.inside, inside)
    assert (
        len(set(zip(labels, found.label, strict=True))) == len(set(labels)) == len(set(found.label))
    )


def test_loops_give_the_same_on_any_number_of_threads(monkeypatch):
    model, results = imported(rings(3, [300] * 60), 1), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "_thread_count", lambda count=count: count)
        results.append(mdpc.solve(model).V.vector.upper)
    assert np.array_equal(*results)


@pytest.mark.parametrize("spoil", ["values", "errors", "policy", "terminal"])
def test_a_spoilt_guess_is_never_proved(monkeypatch, spoil):
    improve = guesser.topological_value_iteration

    def badly(model, task, *others):
        improve(model, task, *others)
        if task.is_errors:
            task.unknown[:] *= 1e-3 if spoil in ("values", "errors") else 1
        elif spoil == "values":
            task.unknown[7] += 0.01
        elif spoil == "policy":
            task.guess.policy[7] = task.guess.policy[8]
        elif spoil == "terminal":
            task.unknown[:-1] += 1

    monkeypatch.setattr(guesser, "topological_value_iteration", badly)
    with pytest.raises(mdpc.LimitError, match="could not be proved"):
        mdpc.solve(imported(rings(4, [1, 30] * 40), 1), mode="numeric")


@pytest.mark.parametrize("terminal", [(), (0, 5)])
@pytest.mark.parametrize("shape", [shapes.warehouse(300, 20, 20), shapes.garnet(100, 20, 300)])
def test_many_actions_with_long_rows(shape, terminal):
    assert_is_optimal(mdpc.solve(imported(shape, 0.999, terminal)), shape, 0.999)


def test_an_evaluation_that_ends_with_no_error_at_all():
    """Each state steps down one of 18 layers, and is paid unless it is in the last."""
    states, width = np.arange(18 * 1200), 1200
    is_paid = states >= width
    matrix = csr_array(
        (np.ones(len(states)), (states, states - width * is_paid)), (len(states),) * 2
    )
    values = mdpc.solve(mdpc.from_arrays([matrix], 1.0 * is_paid, 0.9)).V.to_numpy()
    assert values == pytest.approx(10 * (1 - 0.9 ** (states // width)), abs=1e-5)


def test_retries_after_a_rare_failure():
    model = mdpc.parse(
        "var x in 0..20000\nstart x = 0\nterminal x == 20000\ndiscount 1\nminimize cost\n"
        "action go { cost 1\n 0.0001: x' = 0\n otherwise: x' = x + 1 }"
    )
    lower, upper = mdpc.solve(model).start_bounds
    assert lower <= (0.9999**-20000 - 1) / 0.0001 <= upper


def test_a_self_loop_that_lasts_ten_billion_steps():
    model = mdpc.parse(
        "var x in 0..50\nstart x = 0\ndiscount 1 - 1e-10\n"
        "action go { reward 1, x' = min(x + 1, 50) }"
    )
    lower, upper = mdpc.solve(model, mode="numeric").start_bounds
    assert lower <= 10**10 <= upper < lower + 10**4


def test_a_free_loop_in_a_large_model_is_kept_and_noted():
    model = mdpc.parse(
        "var x in 0..12000\nstart x = 0\nterminal x == 12000\ndiscount 1\n"
        "action go { reward 1 if x < 9000 else -1, x' = x + 1 }\naction idle { stay }"
    )
    solution = mdpc.solve(model)
    assert solution.start_value == pytest.approx(9000)
    assert (solution.policy["x=8999"], solution.policy["x=9000"]) == ("go", "idle")
    assert "–idle→" in solution.notes[0]
