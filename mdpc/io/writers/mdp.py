"""Any model as a spec that names each state and lists each outcome."""

from collections.abc import Iterator

import numpy as np
from flint import fmpq

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.listing import (
    exact_or_rounded,
    identifiers,
    list_outcomes,
    lost_from_measures,
    numeral,
    numerals,
    rational,
)
from mdpc.io.writers.end_components import EndComponentSummary
from mdpc.model.model import Model
from mdpc.model.outcomes import Noise

_RESERVED = frozenset(["not", "and", "or", "if", "else", "in", "for", "true", "false", "otherwise"])


class SpecWriter:
    """`losses` says what the text leaves out or changes."""

    def __init__(self, model: Model) -> None:
        if model.objective.must_end and EndComponentSummary.of(model).need_must_end(model):
            why = "missing the target is worth infinity here; in a spec a free loop is worth 0"
            raise SpecError(Diagnostic("a spec cannot hold this property", notes=(why, "use .npz")))
        self._model, self._listing = model, (listing := list_outcomes(model))
        self._order = model.states.order.tolist()
        keys = model.states.keys(np.arange(model.state_count))
        self._states = identifiers(keys, "s", _RESERVED)
        self._actions = identifiers(model.actions, "a", {*_RESERVED, "uniform"})
        self._verb, sign = model.objective.noun, model.objective.sign
        self._chances = numerals(listing.probability)
        self._amounts = numerals(listing.reward, sign)
        self._noises = [_noise_steps(noise) for noise in listing.noises]
        names = identifiers(model.measures, "m", {*_RESERVED, *self._states})
        self._measures = dict(zip(model.measures, names, strict=True))
        self._added = [numerals(exact_or_rounded(x.amount)) for x in model.measures.values()]
        losses = *listing.losses, *lost_from_measures(model), *self._changes(list(keys))
        self.losses = list(dict.fromkeys(losses))

    def lines(self) -> Iterator[str]:
        model, names = self._model, self._states
        yield from self._objective()
        yield from self._requirements()
        yield from self._start()
        declared = model.action_of_choice[
            np.argsort(model.states.indices[model.graph.owners()], kind="stable")
        ]
        used, first_seen = np.unique(declared, return_index=True)
        if (np.diff(first_seen) < 0).any():
            yield "\n# Actions are numbered in the order of their first declaration.\n"
            yield from (f"action {self._actions[n]} when false {{ stay }}\n" for n in used)
        for done, position in enumerate(self._order):
            progress.report("writing", done / len(names))
            if choices := model.graph.choices(position):
                actions = "".join(self._action(position, choice) for choice in choices)
                yield f"\nstate {names[position]} {{\n{actions}}}\n"
            else:
                yield f"\nterminal state {names[position]}\n"
        for name, spelt in zip(
            model.policies, identifiers(model.policies, "policy", ["uniform"]), strict=True
        ):
            yield from self._policy(name, spelt)

    def _objective(self) -> Iterator[str]:
        objective, final = self._model.objective, self._model.final_reward
        yield (
            "average reward\n"
            if objective.is_per_step
            else f"discount {numeral(rational(objective.discount))}\n"
        )
        if objective.horizon is not None:
            yield f"horizon {objective.horizon}\n"
        if objective.temperature != 0:
            yield f"entropy {numeral(rational(objective.entropy))}\n"
        if final is not None:
            paid = zip(self._states, exact_or_rounded(final), strict=True)
            terms = [f"\n  + ({numeral(x)} if {name} else 0)" for name, x in paid if x != 0]
            yield f"final reward (0{''.join(terms)})\n"
        if objective.minimize:
            yield "minimize cost\n"

    def _requirements(self) -> Iterator[str]:
        for name, (_, discount) in self._model.measures.items():
            own = "" if discount is None else f" discount {numeral(rational(discount))}"
            yield f"measure {self._measures[name]}{own}\n"
        for name, order, bound, _ in self._model.requirements:
            yield f"require total({self._measures[name]}) {order} {numeral(rational(bound))}\n"

    def _start(self) -> Iterator[str]:
        graph, probability, _ = self._model.start
        names = [self._states[position] for position in graph.successor.tolist()]
        if len(names) == 1:
            yield f"start {names[0]}\n"
            return
        chances = exact_or_rounded(probability, graph.first_branch)
        acting = np.flatnonzero(~self._model.graph.is_terminal())
        if not (np.array_equal(np.sort(graph.successor), acting) and (chances == chances[0]).all()):
            yield "start {\n"
            yield from map("  {}: goto {}\n".format, numerals(chances), names)
            yield "}\n"

    def _action(self, position: int, choice: int) -> str:
        listing, name = self._listing, self._actions[self._model.action_of_choice[choice]]
        own, outcomes = slice(listing.first[choice], listing.first[choice + 1]), []
        columns = (
            listing.successor[own].tolist(),
            listing.ended[own].tolist(),
            listing.noise[own].tolist(),
        )
        for amount, successor, ended, noise in zip(self._amounts[own], *columns, strict=True):
            steps = [] if amount == "0" else [f"{self._verb} {amount}"]
            steps += self._noises[noise]
            if successor != position and successor < len(self._states):
                steps.append(f"goto {self._states[successor]}")
            outcomes.append(", ".join([*steps, "end"] if ended else steps) or "stay")
        amounts = zip(self._measures.values(), self._added, strict=True)
        added = [f"{measure} += {x[choice]}" for measure, x in amounts if x[choice] != "0"]
        if len(outcomes) == 1:
            return f"  action {name} {{ {', '.join([*added, *outcomes])} }}\n"
        lines = [*added, *map("{}: {}".format, self._chances[own], outcomes)]
        branches = "".join(f"    {line}\n" for line in lines)
        return f"  action {name} {{\n{branches}  }}\n"

    def _policy(self, name: str, spelt: str) -> Iterator[str]:
        first, choices, weights = self._model.named_policy(name)
        actions = [self._actions[n] for n in self._model.action_of_choice[choices].tolist()]
        shares = numerals(exact_or_rounded(weights, first))
        yield f"\npolicy {spelt} {{\n"
        for position in self._order:
            own = slice(first[position], first[position + 1])
            if len(actions[own]) > 1:
                mix = ", ".join(map("{}: {}".format, actions[own], shares[own]))
                yield f"  {self._states[position]}: {{{mix}}}\n"
            elif actions[own]:
                yield f"  {self._states[position]}: {actions[own][0]}\n"
        yield "}\n"

    def _changes(self, keys: list[str | int]) -> Iterator[str]:
        model = self._model
        renamings = (
            ("state", keys, self._states),
            ("action", model.actions, self._actions),
            ("measure", list(self._measures), list(self._measures.values())),
        )
        for noun, old, new in renamings:
            for before, after in zip(old, new, strict=True):
                if before != after:
                    yield f"{noun}s get plain names: `{before}` is now `{after}`"
                    break
        if (model.states.indices[self._order] != np.arange(model.state_count)).any():
            yield "states get new indices, in the same order, as the unreachable ones are left out"
        if (np.bincount(model.action_of_choice) == 0).any():
            yield "actions get new numbers, as those that no state has are left out"
        if len(model.law.left):
            yield "an `end` stays in its state, where it would leave one outside the model"
        if model.law.observed:
            yield "`observe` is left out, so agents see the state itself"


def _noise_steps(noise: Noise) -> list[str]:
    halves = [numeral(fmpq(width) / 2) for width in noise.widths]
    steps = [f"reward ~ uniform_real(-{half}, {half})" for half in halves]
    if variance := fmpq(noise.variance):
        root = fmpq(variance.p.isqrt(), variance.q.isqrt())
        deviation = numeral(root) if root * root == variance else f"sqrt({numeral(variance)})"
        steps.append(f"reward ~ normal(0, {deviation})")
    return steps
