"""A model as plain dicts, keyed by the names of states and actions."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

import mdpc
from mdpc.base.numbers.numerals import to_python
from mdpc.explore.build import build_model
from mdpc.lang.mdp import parser
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.mdp.spec import Spec

END = None


class Tables(NamedTuple):
    """`choices[state][action]` is a pair: the chance of each successor, and the mean reward."""

    start: dict
    choices: dict
    policies: dict
    final: dict


def compile_with(emitter, text):
    spec = Spec(parser.parse(read_source("<spec>", text)), Settings())
    return build_model(spec.program, emitter=emitter)


def exactly(numbers):
    return [to_python(number) for number in numbers.exact]


def as_floats(numbers):
    return numbers.rounded.values.tolist()


def tables_of(model, read=exactly):
    names = model.states.names(np.arange(model.state_count))

    def outcomes(dynamics):
        graph, chances = dynamics.graph, read(dynamics.probability)
        for choice, reward in enumerate(read(dynamics.reward)):
            successors = defaultdict(int)
            for branch in graph.branches(choice):
                at = graph.successor[branch]
                successors[names[at] if at < len(names) else END] += chances[branch]
            yield dict(successors), reward

    def by_state(rows, choices, values):
        return {
            name: {model.action(choices[at]): values[at] for at in range(rows[n], rows[n + 1])}
            for n, name in enumerate(names)
        }

    policies = {name: model.named_policy(name) for name in model.policies}
    final = read(model.final_reward) if model.final_reward else [0] * len(names)
    every_choice = range(model.graph.choice_count)
    return Tables(
        next(outcomes(model.start))[0],
        by_state(model.graph.first_choice, every_choice, list(outcomes(model.dynamics))),
        {name: by_state(x.first, x.choices, read(x.weights)) for name, x in policies.items()},
        dict(zip(names, final, strict=True)),
    )


def flattened(tree, path=()):
    """Nested dicts and tuples as one dict, which `pytest.approx` can compare."""
    if not isinstance(tree, dict | tuple):
        return {path: tree}
    parts = tree.items() if isinstance(tree, dict) else enumerate(tree)
    leaves = {k: x for key, part in parts for k, x in flattened(part, (*path, key)).items()}
    return leaves or {path: 0}


def tables(text, settings=None):
    """For a spec that leaves out its discount."""
    return tables_of(mdpc.parse(f"discount 0.9\n{text}", settings))
