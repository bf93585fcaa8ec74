"""The state-action graph in Graphviz, whole or around one state."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Literal, NamedTuple

import numpy as np

from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.model.model import Model
from mdpc.model.outcomes import Outcome
from mdpc.render.captions import heading, setting_of
from mdpc.render.columns import shortened
from mdpc.render.numbers import brief, equation, typeset
from mdpc.render.plots import palette
from mdpc.render.plots.graphviz import Diagram, escaped
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_pictures
from mdpc.solvers.views.selection import listed_choices, marked_choices

# Where an arrow leads that ends the episode, and one that stands for the outcomes left out.
_END, _OTHERS = -1, -2
_MOST_LISTED = 40
MOST_BRANCHES = 5_000
# What fits on a slide.
_SLIDE_BRANCHES, _SLIDE_STATES = 40, 12
_MOST_STARTS, _LINE = 3, 30
_NEAR_CHOICES, _NEAR_ARROWS = 5, 20
_FONT = 'fontname="Helvetica,Arial,Noto Sans CJK SC,sans-serif"'
_PLAIN = f'fillcolor=white, color="{palette.GREY}", penwidth=1'
_MARKED = f'fillcolor="{palette.PALE_BLUE}", color="{palette.BLUE}", penwidth=2.6'
# What a report's slider moves: the values, which its script rewrites, or the probabilities and
# rewards too, which are then left out.
Live = Literal["values", "all"] | None


class _Arrow(NamedTuple):
    """`outcomes` counts the next states that it stands for. A reward of 0 has no label."""

    successor: int
    chance: str
    reward: str
    outcomes: int = 1


class _Outcomes(NamedTuple):
    """`reward` is set, in place of the arrows' own, if every outcome pays the same."""

    reward: str
    arrows: tuple[_Arrow, ...]


def _outcome_arrows(model: Model, choice: int, most: int) -> _Outcomes:
    """The likeliest outcomes come first, and any beyond `most` share one arrow."""
    rows = model.law.rows(np.array([choice]))
    if len(rows.successor) <= _MOST_LISTED:
        outcomes = sorted(model.law.of(choice), key=lambda x: -float(x.probability))
        rewards = [_reward_label(model, outcome) for outcome in outcomes]
        is_constant = len(set(rewards)) == 1 and all(
            x.reward == outcomes[0].reward for x in outcomes
        )
        if is_constant or len(outcomes) <= most:
            arrows = [
                _Arrow(
                    _END if x.ended else x.successor,
                    _probability_label(x.probability),
                    "" if is_constant else r,
                )
                for x, r in zip(outcomes, rewards, strict=True)
            ]
            if len(arrows) > most:
                rest = outcomes[most - 1 :]
                chance = _probability_label(sum(outcome.probability for outcome in rest))
                arrows[most - 1 :] = [_Arrow(_OTHERS, chance, "", len(rest))]
            return _Outcomes(rewards[0] if is_constant else "", tuple(arrows))
    successors, place = np.unique(
        np.where(rows.ended, _END, rows.successor.astype(np.int64)), return_inverse=True
    )
    chances = np.bincount(place, rows.probability)
    order = np.argsort(-chances, kind="stable")
    shown, others = (order, order[:0]) if len(order) <= most else np.split(order, [most - 1])
    arrows = [
        _Arrow(int(successors[at]), _probability_label(float(chances[at])), "") for at in shown
    ]
    if len(others):
        arrows.append(
            _Arrow(_OTHERS, _probability_label(float(chances[others].sum())), "", len(others))
        )
    mean = float(model.dynamics.reward.rounded.values[choice])
    letter, amount = _in_users_sign(model, mean)
    return _Outcomes(equation(f"mean {letter}", brief(amount)) if mean else "", tuple(arrows))


def _probability_label(probability: Number) -> str:
    return "" if probability == 1 else brief(probability, 3)


def _in_users_sign(model: Model, reward: Number) -> tuple[str, Number]:
    return "cost" if model.is_in_costs else "r", -reward if model.objective.minimize else reward


def _reward_label(model: Model, outcome: Outcome) -> str:
    letter, amount = _in_users_sign(model, outcome.reward)
    variance = float(outcome.noise.variance) + sum(float(w) ** 2 / 12 for w in outcome.noise.widths)
    if not variance:
        return "" if amount == 0 else equation(letter, brief(amount))
    return f"{equation(letter, brief(amount))}, sd {typeset(variance**0.5, 3)}"


class _ActionNode(NamedTuple):
    """Choices with identical outcomes share one node."""

    choices: list[int]
    outcomes: _Outcomes


def fits_a_slide(model: Model) -> bool:
    """Whether the whole graph is small enough to read at a glance. The limit is higher for states
    that are only names, since those have no other good picture."""
    is_named = len(model.states.shape) == 1 and not model.states.layout.variables[0].name
    most = _SLIDE_BRANCHES if is_named else _SLIDE_BRANCHES // 2
    return len(model.graph.successor) <= most and model.state_count <= _SLIDE_STATES


def whole_graph(model: Model, solution: Solution | None = None, live: Live = None) -> Diagram:
    """With values and best actions, given a solution."""
    if len(model.graph.successor) > MOST_BRANCHES:
        message = f"a graph of over {MOST_BRANCHES:,} branches cannot be read"
        raise LimitError(Diagnostic(message, notes=("draw one state's part, with --state",)))
    dot, starts = _DotWriter(model, solution, live), model.start.graph.successor
    distances = _distances(model, starts[:1].tolist(), model.state_count)
    distances |= {at: len(distances) for at in range(model.state_count) if at not in distances}
    dot.network(distances, list(distances))
    acting = int(np.count_nonzero(~model.graph.is_terminal()))
    if len(starts) == 1 or len(starts) < min(acting, _MOST_STARTS + 1):
        for position, chance in zip(starts, model.start.probability.exact, strict=True):
            dot.start(position, "" if chance == 1 else brief(chance, 3))
    return dot.finish("states and actions")


def neighbourhood(solution: Solution, position: int, depth: int = 1, live: Live = None) -> Diagram:
    """The states within `depth` steps of one. A single step is drawn as a backup diagram."""
    if depth < 1:
        raise SpecError(f"the depth must be at least 1, but is {depth}")
    dot, name = (
        _DotWriter(solution.model, solution, live),
        shortened(solution.model.states.name(position)),
    )
    if depth == 1 and live is None:
        dot.tree(position, solution)
        return dot.finish(f"one step from {name}")
    distances = _distances(solution.model, [position], depth)
    dot.network(distances, [at for at, level in distances.items() if level < depth])
    return dot.finish(f"{depth} steps from {name}")


def _distances(model: Model, roots: list[int], depth: int) -> dict[int, int]:
    """Each state's distance from the roots, up to `depth`, by breadth-first search."""
    graph, distances, branches = model.graph, dict.fromkeys(roots, 0), 0
    queue = list(distances)
    for position in queue:
        low, high = graph.first_branch[graph.first_choice[position : position + 2]].tolist()
        if distances[position] == depth:
            break
        if (branches := branches + high - low) > MOST_BRANCHES:
            message = f"this part has over {MOST_BRANCHES:,} branches, which cannot be read"
            raise LimitError(Diagnostic(message, notes=("ask for a smaller --depth",)))
        for successor in graph.successor[low:high].tolist():
            if successor not in distances and successor < graph.state_count:
                distances[successor] = distances[position] + 1
                queue.append(successor)
    return distances


def _wrapped(name: str) -> list[str]:
    """A long name in lines that break after commas."""
    spaced = shortened(name, 5 * _LINE).replace(",", ", ")
    return [line.replace(", ", ",") for line in textwrap.wrap(spaced, _LINE)]


class _DotWriter:
    """A state's node has the id `state-POSITION`, and a choice's `choice-NUMBER`."""

    def __init__(self, model: Model, solution: Solution | None, live: Live = None) -> None:
        self._model, self._solution = model, solution
        self._is_live, self._is_bare = live is not None, live == "all"
        self._marks, self._lines = np.zeros(model.graph.choice_count, bool), list[str]()
        if solution is not None and live is None:
            self._marks = marked_choices(solution)
        self._notes = [setting_of(model)]
        self._fresh = (f"n{number}" for number in count())

    def network(self, distances: dict[int, int], expanded: list[int]) -> None:
        for position in distances:
            self._state(f"s{position}", position)
        for position in expanded:
            for box in self._action_nodes(list(self._model.graph.choices(position)), MOST_BRANCHES):
                node, end = self._action(f"s{position}", box), None
                for arrow in box.outcomes.arrows:
                    if arrow.successor == _END:
                        self._arrow(node, end := end or self._end(), box, arrow)
                    else:
                        is_back = distances[arrow.successor] <= distances[position]
                        self._arrow(node, f"s{arrow.successor}", box, arrow, is_back)

    def tree(self, position: int, solution: Solution) -> None:
        self._lines.append("graph [splines=line, ranksep=0.7, nodesep=0.15]")
        self._state("root", position)
        choices = self._model.graph.choices(position)
        is_timed = solution.step is not None and len(choices) > 0
        later = solution.at_step((solution.step or 0) + 1) if is_timed else solution
        shown = listed_choices(solution, position, _NEAR_CHOICES).tolist()
        for box in self._action_nodes(shown, min(8, max(3, _NEAR_ARROWS // max(len(shown), 1)))):
            node = self._action("root", box)
            self._edge(
                node,
                self._outcomes(box.outcomes.arrows, later),
                "",
                f"weight=9, {self._stroke(box)}",
            )
        if len(shown) < len(choices):
            self._notes.append(f"{len(shown)} of {len(choices):,} actions")

    def start(self, position: int, chance: str) -> None:
        self._edge(self._remark("start"), f"s{position}", chance, "")

    def finish(self, subject: str) -> Diagram:
        solution, notes = self._solution, self._notes
        if solution is not None:
            notes.append("" if solution.step is None else f"step {solution.step:,}")
            if (policy := solution.evaluated) is None:
                notes.append("★ is best")
            else:
                notes.append(
                    "★ is taken by the policy" + ", or else π is its chance" * policy.mixes
                )
        below = escaped("; ".join(filter(None, notes)))
        title = (
            f'<<font point-size="19">{escaped(heading(self._model, subject))}</font><br/>'
            '<font point-size="5"> </font><br/>'
            f'<font color="{palette.GREY}">{below} </font><br/> >'
        )
        lines = [
            f"graph [rankdir=LR, nodesep=0.3, ranksep=0.4, pad=0.2, {_FONT}, labelloc=t, "
            f"fontsize=13{'' if self._is_live else f', label={title}'}]",
            f"node [{_FONT}, fontsize=14, width={0.75 + 0.65 * self._is_live}, "
            f'fontcolor="{palette.INK}"]',
            f'edge [{_FONT}, fontsize=13, color="{palette.GREY}", arrowsize=0.8]',
            *self._lines,
        ]
        return Diagram("digraph mdp {\n" + "".join(f"  {line}\n" for line in lines) + "}\n")

    def _action_nodes(self, choices: list[int], most_arrows: int) -> Iterator[_ActionNode]:
        alike: dict[object, _ActionNode] = {}
        for choice in choices:
            outcomes = _outcome_arrows(self._model, choice, most_arrows)
            if self._is_bare:
                targets = dict.fromkeys(arrow.successor for arrow in outcomes.arrows)
                outcomes = _Outcomes("", tuple(_Arrow(x, "", "") for x in targets))
            family, has_arguments, _ = str(self._model.action(choice)).partition("(")
            # Arrows are rounded, so only the exact outcomes can show that two choices are alike.
            is_plain = has_arguments and len(choices) > 4 and len(outcomes.arrows) == 1
            key = (
                (family, repr(self._model.law.of(choice)))
                if is_plain and not self._is_bare
                else choice
            )
            alike.setdefault(
                (key, bool(self._marks[choice])), _ActionNode([], outcomes)
            ).choices.append(choice)
        yield from alike.values()

    def _value_label(self, solution: Solution, name: Literal["V", "Q"], at: int) -> str:
        """Gains are mostly equal, and only the bias then shows why an action is best."""
        text = for_pictures(getattr(solution, name).vector, at)
        if solution.relative is None:
            return equation(name, text)
        bias = solution.reported(solution.relative[name == "Q"])
        return f"{equation('gain', text)}<br/>{equation('bias', for_pictures(bias, at))}"

    def _state(self, node: str, position: int) -> None:
        is_terminal = not self._model.graph.choices(position)
        name = "<br/>".join(map(escaped, _wrapped(self._model.states.name(position))))
        value = self._solution and "<br/>" + self._value_label(self._solution, "V", position)
        self._lines.append(
            f'{node} [id="state-{position}", label=<<b>{name}</b>{value or ""}>, shape=ellipse, '
            f'style=filled, fillcolor="#F6F6F6", penwidth=1.4, peripheries={1 + is_terminal}]'
        )

    def _outcomes(self, arrows: Sequence[_Arrow], later: Solution) -> str:
        """A table with a row for each: probability, next state, reward and value."""
        rows, node = [], next(self._fresh)
        for successor, chance, reward, outcomes in arrows:
            name, value = "end" if successor == _END else f"{outcomes:,} others", ""
            if successor not in (_END, _OTHERS):
                name = shortened(self._model.states.name(successor))
                name += "" if self._model.graph.choices(successor) else " (terminal)"
                value = self._value_label(later, "V", successor).replace("<br/>", ", ")
            texts = (chance or "1", name, reward, value)
            cells = (f'<td align="left">{escaped(text)} </td>' for text in texts)
            rows.append(f"<tr>{''.join(cells)}</tr>")
        frame = (
            f'border="1" cellborder="0" cellspacing="1" color="{palette.GREY}" bgcolor="#F6F6F6"'
        )
        self._lines.append(f"{node} [shape=plain, label=<<table {frame}>{''.join(rows)}</table>>]")
        return node

    def _action(self, owner: str, box: _ActionNode) -> str:
        first, node = box.choices[0], f"c{box.choices[0]}"
        names = [shortened(self._model.action(choice)) for choice in box.choices]
        name = ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} alike"
        solution = self._solution
        value = "" if solution is None else self._value_label(solution, "Q", first)
        is_marked = bool(self._marks[first])
        chance = self._policy_label(first)
        facts = ", ".join(filter(None, [chance, box.outcomes.reward]))
        star = "★ " * (is_marked and not chance)
        lines = "<br/>".join(filter(None, [star + escaped(name), facts, value]))
        self._lines.append(
            f'{node} [id="choice-{first}", label=<{lines}>, shape=box, style=filled, '
            f'margin="0.2,0.06", {_MARKED if is_marked else _PLAIN}]'
        )
        style = f"arrowhead=none, style=dashed, weight=3, {self._stroke(box)}"
        self._edge(owner, f"{node}:w" if owner == "root" else node, "", style)
        return node

    def _policy_label(self, choice: int) -> str:
        if self._solution is None or (policy := self._solution.evaluated) is None:
            return ""
        if self._is_live and policy.mixes:
            return "π = 0.0000"  # room for what the script writes
        weights = policy.weights.exact_at(np.flatnonzero(policy.choices == choice))
        return "".join(equation("π", brief(weight, 3)) for weight in weights if weight != 1)

    def _arrow(
        self, node: str, to: str, box: _ActionNode, arrow: _Arrow, is_back: bool = False
    ) -> None:
        """A label sits on its arrow, since one beside it may seem to belong to the next."""
        style, way = self._stroke(box), [node, to]
        if label := ", ".join(filter(None, [arrow.chance, arrow.reward])):
            way.insert(1, next(self._fresh))
            self._lines.append(
                f"{way[1]} [label=<{escaped(label)}>, shape=box, style=rounded, fontsize=13, "
                'color="#BBBBBB", width=0, height=0.26, margin="0.07,0.02"]'
            )
        for tail, head in pairwise(way):
            ending = "dir=none" if head != to else "dir=back" if is_back else "dir=forward"
            ends = (head, tail) if is_back else (tail, head)
            self._edge(*ends, "", f"{ending}, {style}")

    def _stroke(self, box: _ActionNode) -> str:
        own = f'class="of-{box.choices[0]}"'
        return f'{own}, color="{palette.BLUE}", penwidth=2' if self._marks[box.choices[0]] else own

    def _edge(self, tail: str, head: str, label: str, style: str) -> None:
        attributes = ", ".join(filter(None, [label and f"label=< {escaped(label)} >", style]))
        self._lines.append(f"{tail} -> {head} [{attributes}]")

    def _end(self) -> str:
        node = next(self._fresh)
        self._lines.append(
            f'{node} [label=end, shape=box, style=filled, fillcolor="{palette.INK}", '
            "fontcolor=white, width=0.5, height=0.3]"
        )
        return node

    def _remark(self, text: str) -> str:
        node = next(self._fresh)
        self._lines.append(
            f'{node} [label="{text}", shape=plaintext, width=0, height=0.3, '
            f'fontcolor="{palette.GREY}"]'
        )
        return node
