"""Bellman equations as HTML text, which wraps at any width, as MathML does not."""

from html import escape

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
from mdpc.render.markup import Html, breakable, joined, remark, tag
from mdpc.symbolic.parametric_model import PolicyOrName

_MOST_BRANCHES, _MOST_BRANCHES_OF_ONE, _MOST_PARTS = 1_000, 10_000, 8
_LONGEST_LINE = 60


def equations_of(
    model: Model, policy: PolicyOrName = None, step: int | None = None, position: int = 0
) -> Html:
    """The equations for V of a small model, or those of one state, with long sums cut short."""
    graph, order = model.graph, model.states.order
    positions = acting = order[~graph.is_terminal()[order]].tolist()
    if graph.choice_count > _MOST_BRANCHES or len(graph.successor) > _MOST_BRANCHES:
        low, high = graph.first_branch[graph.first_choice[position : position + 2]].tolist()
        positions = [position] * (0 < high - low <= _MOST_BRANCHES_OF_ONE)
    lines: list[Html] = []
    try:
        bellman = BellmanSystem(model, policy, True)
        step = None if model.objective.horizon is None else step or 0
        for state in model.states.values(positions) if positions else ():
            lines += map(HtmlPrinter(bellman.names).display, bellman.equations(state, "V", step))
    except (Fault, MdpcError) as error:
        return remark(f"There are no equations for all values of the parameters: {error}")
    rest = len(acting) - len(positions)
    others = f"For any of the {counted(rest, 'other state')}, search under Values and policy."
    return joined([tag("div", *lines, class_="scrolls"), remark(others) if rest else None])


def _cut(tree: Tree) -> Tree:
    if not isinstance(tree, Sum | Product | Extremum | Function):
        return tree
    if isinstance(tree, Product | Function) or len(tree.parts) <= _MOST_PARTS:
        return tree._replace(parts=list(map(_cut, tree.parts)))
    if isinstance(tree, Sum):
        return Sum([*map(_cut, tree.parts[:2]), f"… {len(tree.parts) - 2:,} more terms"])
    shown, rest = _MOST_PARTS - 1, f"{len(tree.parts) - _MOST_PARTS + 1:,} more"
    return Extremum(tree.name, [*map(_cut, tree.parts[:shown]), "…"], [*tree.actions[:shown], rest])


class HtmlPrinter(TextPrinter):
    """Users' text occurs only in unknowns and actions, and is escaped there."""

    def unknown(self, unknown: Unknown) -> str:
        letter, state, action, step = unknown
        below = None if step is None else tag("sub", step)
        about = state if action is None else f"{state}, {action}"
        return tag("span", tag("var", letter), below, "(", breakable(about), ")", class_="term")

    def words(self, text: str) -> str:
        return escape(text)

    def display(self, equation: Equation) -> Html:
        """A long maximum has a line for each action."""
        left, right = map(_cut, equation.sides[:2])
        head = f"{self(left)} {self.relations(equation)[0]} "
        if not isinstance(right, Extremum) or len(TextPrinter(self.names)(right)) <= _LONGEST_LINE:
            return tag("div", Html(head + self(right)), class_="equation")
        cases = (
            tag("div", tag("span", Html(self(part))), tag("span", action, class_="remark"))
            for part, action in zip(right.parts, right.actions, strict=True)
        )
        return tag(
            "div", Html(head), right.name, tag("div", *cases, class_="cases"), class_="equation"
        )
