"""Groups the `P: steps` lines of a block into random branchings."""

from typing import NamedTuple

from mdpc.base.diagnostics import Diagnostic, Span
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.parsing import Node


class Branching(NamedTuple):
    """With `otherwise`, there is one more arm than there are probabilities."""

    probabilities: list[Node]
    arms: list[list[Node]]
    span: Span


def group_branches(block: Node, scope: Scope) -> list[Node | Branching]:
    steps: list[Node | Branching] = []
    branch_above: Node | None = None
    for line in block.children:
        branch: Node | None = None
        for item in line.children:
            last = steps[-1] if steps else None
            if item.kind == "branch":
                branch, (label, first_step) = item, item.children
                if not isinstance(last, Branching) or len(last.arms) > len(last.probabilities):
                    last = Branching([], [], label.span)
                    if label.kind == "otherwise":
                        message = "no branch comes just before this `otherwise`, so it always runs"
                        scope.warn(message, label.span, "after an `if`, write `else { … }`")
                    steps.append(last)
                last.arms.append([first_step])
                if label.kind != "otherwise":
                    last.probabilities.append(label)
            elif branch is not None and isinstance(last, Branching):
                last.arms[-1].append(item)
            else:
                steps.append(item)
        if branch_above is not None and line.children[0].kind != "branch":
            _check_indentation(line, branch_above, scope)
        branch_above = branch and next(x for x in line.children if x.kind == "branch")
    return steps


def _check_indentation(line: Node, branch: Node, scope: Scope) -> None:
    if _indentation(line.span) > _indentation(branch.span):
        label = branch.children[0].text
        scope.declared.record(
            Diagnostic(
                "this step is indented under a branch, but it would apply to every branch",
                line.span,
                (
                    f"to make it part of that branch, use braces: `{label}: {{ … }}`",
                    "to apply it to every branch, indent it no deeper than they are",
                ),
            )
        )


def _indentation(span: Span) -> int:
    return len(span.source.text[span.start - span.column + 1 : span.start].expandtabs(4))
