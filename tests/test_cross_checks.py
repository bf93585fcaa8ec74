"""One random spec, answered every way there is: by brute force, both emitters, both solvers, the
simulator, each saved format and Storm."""

import math
import re
import warnings
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import bdtr, bdtrc

import mdpc
from tests.lang.model_tables import END, compile_with, flattened, tables_of
from tests.lang.random_specs import RandomSpec

OBJECTIVES = [
    "discount 0.9",
    "horizon 3",
    "discount 1",
    "average reward",
    "discount 0.999999\nminimize cost",
    "horizon 4\ndiscount 1/3\nminimize cost",
    "discount 0",
]
STEPS, EPISODES = 3, 400
# A sound simulator shows so rare a count in no run of any length.
RAREST = 1e-10

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def spec_for(seed):
    return RandomSpec(seed, objective=OBJECTIVES[seed % len(OBJECTIVES)])


def solved(model, policy=None, **how):
    """None where the spec is refused, as one whose total reward is undefined is."""
    try:
        return mdpc.evaluate(model, policy, **how) if policy else mdpc.solve(model, **how)
    except mdpc.SpecError:
        return None


def start_value(solution):
    """None where it is ∞ − ∞."""
    try:
        return solution and solution.start_value
    except mdpc.SpecError:
        return None


def check_solvers(in_python, native):
    for policy in None, "mine":
        exact = solved(in_python, policy, mode="exact")
        numeric = solved(native, policy, mode="numeric")
        assert (exact is None) == (numeric is None)
        if exact is None:
            continue
        assert dict(solved(native, policy, mode="exact").V) == dict(exact.V)
        if (start := start_value(exact)) is None:
            assert start_value(numeric) is None
        else:
            assert numeric.start_bounds[0] <= start <= numeric.start_bounds[1]
        for known, bounded in (exact.V, numeric.V), (exact.Q, numeric.Q):
            for key, value in known.items():
                lower, upper = bounded.bounds(key)
                assert lower <= value <= upper
        assert all(exact.best[state] <= numeric.best[state] for state in exact.V)
        if policy is None and in_python.objective.horizon is None:
            attained = mdpc.evaluate(in_python, dict(exact.policy), mode="exact")
            assert dict(attained.V) == dict(exact.V)


def is_plausible(count, trials, chance):
    return min(bdtr(count, trials, float(chance)), bdtrc(count - 1, trials, float(chance))) > RAREST


def check_counts(counts, chances):
    assert counts.keys() <= chances.keys()
    assert all(is_plausible(counts[key], counts.total(), p) for key, p in chances.items())


def return_within(tables, objective, steps):
    """Of the policy `mine`, by brute force."""
    discount, policy = Fraction(str(objective.discount)), tables.policies["mine"]
    values = tables.final if steps == objective.horizon else dict.fromkeys(policy, 0)
    for _ in range(steps):
        q = {
            (state, action): reward + discount * sum(p * values.get(x, 0) for x, p in to.items())
            for state, actions in tables.choices.items()
            for action, (to, reward) in actions.items()
        }
        values = {x: sum(p * q[x, a] for a, p in policy[x].items()) for x in policy}
    total = sum(chance * values[state] for state, chance in tables.start.items())
    return total * (-1 if objective.minimize else 1) / (steps if objective.is_per_step else 1)


def check_simulator(model, tables, seed):
    pieces, seen = [], {}
    run = mdpc.simulate(
        model,
        "mine",
        episodes=EPISODES,
        seed=seed,
        max_steps=STEPS,
        record=lambda steps: pieces.extend([part.copy() for part in piece] for piece in steps),
    )
    expected = float(return_within(tables, model.objective, STEPS))
    assert run.expected_return == pytest.approx(expected, rel=1e-9, abs=1e-9)
    # Outcomes too rare to be sampled widen no sample's spread.
    rewards = [x.reward for c in range(model.graph.choice_count) for x in model.law.of(c)]
    unseen = 25 * STEPS * max(abs(float(x)) for x in [*rewards, *tables.final.values()]) / EPISODES
    assert abs(run.mean_return - expected) <= 6 * run.returns.std() / EPISODES**0.5 + unseen + 1e-9

    def merged(state):
        """An `end` and a terminal state both stop the episode."""
        return state if tables.choices.get(state) else END

    names = model.states.names(np.arange(model.state_count))
    for piece in pieces:
        for _, step, at, choice, _, to, has_ended, *_ in zip(*piece, strict=True):
            if step + 1 == model.objective.horizon:
                continue
            by_action = seen.setdefault(names[at], {})
            counts = by_action.setdefault(model.action(choice), Counter())
            counts[END if has_ended else merged(names[to])] += 1
    for state, by_action in seen.items():
        taken = Counter({action: counts.total() for action, counts in by_action.items()})
        check_counts(taken, tables.policies["mine"][state])
        for action, counts in by_action.items():
            chances = Counter()
            for successor, chance in tables.choices[state][action][0].items():
                chances[merged(successor)] += chance
            check_counts(counts, chances)


def saved(model, path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        mdpc.save(model, path, **options)
    return "\n".join(str(warning.message) for warning in caught)


def check_formats(model, folder):
    for name, flat in ("m.npz", False), ("m.mdp", True):
        if "rounded" in saved(model, folder / name, flat=flat):
            continue
        back = mdpc.load(folder / name)
        for policy in None, "mine":
            first, second = (solved(x, policy, mode="exact") for x in (model, back))
            assert (first and list(first.V.values())) == (second and list(second.V.values()))


def check_with_mdpc_alone(seed, folder):
    spec = spec_for(seed)
    in_python, native = (compile_with(emitter, spec.text) for emitter in ("python", "native"))
    tables = spec.tables()
    assert flattened(tables_of(in_python)) == flattened(tables_of(native)) == flattened(tables)
    check_solvers(in_python, native)
    check_simulator(native if seed % 2 else in_python, tables, seed)
    check_formats(mdpc.parse(spec.text), folder)


def check_with_storm(seed, folder):
    """Whether there was a value to compare: PRISM cannot hold every total reward."""
    stormpy = pytest.importorskip("stormpy")
    model, path = mdpc.parse(spec_for(seed).text), folder / "m.prism"
    if (expected := start_value(solved(model, mode="exact"))) is None:
        return False
    try:
        notes = saved(model, path)
    except mdpc.SpecError as error:
        assert "PRISM cannot hold" in str(error)
        return False
    expected *= -1 if "sign flipped" in notes else 1
    asked = re.match("// The start value: (.*)\n", path.read_text())[1]
    if "C<=" in asked and model.objective.horizon is None:
        # Exact arithmetic needs no stand-in for the discounted total.
        asked = re.sub("C<=[0-9]+", 'F "done"', asked)
    program = stormpy.parse_prism_program(str(path))
    (formula,) = stormpy.parse_properties(asked, program)
    peer = stormpy.build_model[stormpy.numbers.Rational](program, [formula])
    found = stormpy.model_checking(peer, formula)[peer.initial_states[0]].value
    found = math.inf if stormpy.numbers.is_infinity(found) else Fraction(str(found))
    assert found == (pytest.approx(expected, rel=1e-9) if "rounded" in notes else expected)
    return True


@pytest.mark.parametrize(
    "seed", [*range(7), *(pytest.param(x, marks=pytest.mark.slow) for x in [*range(7, 27), 415])]
)
def test_every_way_gives_one_answer(seed, tmp_path):
    check_with_mdpc_alone(seed, tmp_path)


COMMAND_LINES = [
    *(
        f"solve --format {form} {how}"
        for form in ("json", "csv")
        for how in ("--exact", "--numeric")
    ),
    "solve --policy mine --all",
    "explain",
    "explain --policy mine --format json",
    "simulate --policy mine --episodes 20 --max-steps 9 -o log.csv",
    "verify --transitions log.csv",
    "simulate --policy epsilon-greedy=0.1 --episodes 5 --max-steps 9 --format json",
    "learn --episodes 20 --max-steps 9 -o q.csv",
    "verify --q q.csv",
    "verify --policy mine --format json",
    "sweep --over p=0,0.5,1 --jobs 1 --all --format csv",
    "convert -o m.graphml",
    "show -o m.dot",
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(7))
def test_every_command_copes_and_a_true_log_is_not_failed(seed, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mdp").write_text(spec_for(seed).text, "utf-8")
    for line in COMMAND_LINES:
        name, *options = line.split()
        ran = command(name, "m.mdp", *options)
        assert ran.code in (0, 2, 3) or re.match("verify --(q|policy)", line)
        assert ran.out or ran.err or " -o " in line


@pytest.mark.slow
def test_storm_gives_it_too(tmp_path):
    assert sum(check_with_storm(seed, tmp_path) for seed in range(70)) > 55
