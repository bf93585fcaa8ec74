"""Bellman equations in MathML, which browsers typeset with no script and no download."""

import re
from collections.abc import Sequence

from mdpc.base.diagnostics import Fault, MdpcError
from mdpc.explanation.bellman import (
    BellmanSystem,
    Equation,
    Extremum,
    Function,
    Product,
    Sum,
    Tree,
    Unknown,
)
from mdpc.explanation.typesetting import TextPrinter
from mdpc.model.model import Model
from mdpc.render.columns import counted
from mdpc.render.markup import Html, joined, remark, tag
from mdpc.symbolic.parametric_model import PolicyOrName

_MOST_STATES, _MOST_BRANCHES, _MOST_BRANCHES_OF_ONE, _MOST_PARTS = 16, 200, 5_000, 8
_LONGEST_LINE = 80
_TOKEN = re.compile(
    r"(\d[\d.]*(?:e−?\+?\d+)?)|([⁰¹²³⁴⁵⁶⁷⁸⁹]+)|([^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹][^\W⁰¹²³⁴⁵⁶⁷⁸⁹]*)|(\S)"
)
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


def equations_of(model: Model, policy: PolicyOrName = None, step: int | None = None) -> Html:
    """The equations for V of the first states, with long sums cut short."""
    graph, positions, branches = model.graph, list[int](), 0
    first_branch, order = graph.first_branch[graph.first_choice], model.states.order
    acting = order[~graph.is_terminal()[order]]
    for position in acting[:_MOST_STATES].tolist():
        branches += int(first_branch[position + 1] - first_branch[position])
        if branches > (_MOST_BRANCHES if positions else _MOST_BRANCHES_OF_ONE):
            break
        positions.append(position)
    lines: list[Html] = []
    try:
        bellman = BellmanSystem(model, policy, True)
        step = None if model.objective.horizon is None else step or 0
        for state in model.states.values(positions) if positions else ():
            lines += map(MathMlPrinter(bellman.names).equation, bellman.equations(state, "V", step))
    except (Fault, MdpcError) as error:
        return remark(f"There are no equations for all values of the parameters: {error}")
    rest = len(acting) - len(positions)
    left_out = f"Left out: {counted(rest, 'state')}. mdpc explain --state gives any one's equation."
    return joined([tag("div", *lines, class_="scrolls"), remark(left_out) if rest else None])


def _cut(tree: Tree) -> Tree:
    if not isinstance(tree, Sum | Product | Extremum | Function):
        return tree
    if isinstance(tree, Product | Function) or len(tree.parts) <= _MOST_PARTS:
        return tree._replace(parts=list(map(_cut, tree.parts)))
    if isinstance(tree, Sum):
        return Sum([*map(_cut, tree.parts[:2]), "…"])
    shown, rest = _MOST_PARTS - 1, f"{len(tree.parts) - _MOST_PARTS + 1:,} more"
    return Extremum(tree.name, [*map(_cut, tree.parts[:shown]), "…"], [*tree.actions[:shown], rest])


class MathMlPrinter:
    def __init__(self, names: Sequence[str]) -> None:
        self._text = TextPrinter(names)

    def equation(self, equation: Equation) -> Html:
        left, right = map(_cut, equation.sides[:2])
        sign = tag("mo", self._text.relations(equation)[0])
        return tag(
            "div",
            tag("math", self(left), sign, self(right), displaystyle="true"),
            class_="equation",
        )

    def __call__(self, tree: Tree) -> Html:
        match tree:
            case Unknown(letter, state, action, step):
                name = tag("mi", letter)
                name = name if step is None else tag("msub", name, _tokens(str(step)))
                about = state if action is None else f"{state}, {action}"
                return tag("mrow", name, _enclosed(tag("mtext", about)))
            case Sum(parts):
                signs = (
                    None if nth == 0 or self._text(part).startswith("−") else tag("mo", "+")
                    for nth, part in enumerate(parts)
                )
                pairs = zip(signs, map(self._term, parts, range(len(parts))), strict=True)
                return tag("mrow", *(item for pair in pairs for item in pair))
            case Product():
                return tag("mrow", self._term(tree, 0))
            case Extremum():
                return self._extremum(tree)
        return _tokens(self._text(tree))

    def _term(self, tree: Tree, nth: int) -> Html:
        """A leading minus is set as the operator between terms."""
        parts = list(tree.parts) if isinstance(tree, Product) else [tree]
        first, sign = self._text(parts[0]), None
        factors = [self._factor(x, at == 0) if parts[1:] else self(x) for at, x in enumerate(parts)]
        if self._text(tree).startswith("−") and not isinstance(parts[0], Sum | Extremum | Unknown):
            sign = tag("mo", "−", form="infix" if nth else "prefix")
            factors[:1] = [] if first == "−1" and parts[1:] else [_tokens(first[1:])]
        dot = tag("mo", "⋅")
        return joined([sign, Html(dot.join(factors))])

    def _factor(self, tree: Tree, is_first: bool) -> Html:
        text = self._text(tree)
        needs_brackets = isinstance(tree, tuple) and self._text.needs_brackets(tree, text)
        needs_brackets |= isinstance(tree, Sum) or (text.startswith("−") and not is_first)
        return _enclosed(self(tree)) if needs_brackets else self(tree)

    def _extremum(self, tree: Extremum) -> Html:
        name = tag("mi", tree.name)
        if len(self._text(tree)) <= _LONGEST_LINE:
            return tag("mrow", name, _enclosed(Html(tag("mo", ",").join(map(self, tree.parts)))))
        rows = (
            tag("mtr", tag("mtd", self(part)), tag("mtd", tag("mtext", action), class_="remark"))
            for part, action in zip(tree.parts, tree.actions, strict=True)
        )
        return tag("mrow", name, tag("mtable", *rows))


def _enclosed(inner: Html) -> Html:
    return tag("mrow", tag("mo", "(", stretchy="false"), inner, tag("mo", ")", stretchy="false"))


def _tokens(text: str) -> Html:
    """A number, or a formula as it is written for people."""
    if fraction := re.fullmatch(r"(\d+)/(\d+)", text):
        return tag("mfrac", *(tag("mn", part) for part in fraction.groups()), displaystyle="false")
    parts: list[Html] = []
    for number, power, name, sign in _TOKEN.findall(text):
        if power:
            parts.append(tag("msup", parts.pop(), tag("mn", power.translate(_LOWERED))))
        elif sign:
            parts.append(tag("mo", sign, stretchy="false"))
        else:
            parts.append(tag("mn", number) if number else tag("mi", name))
    return tag("mrow", *parts)
