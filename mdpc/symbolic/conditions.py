"""What a probe has watched, as the few inequalities that say where its result holds."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.rational_functions import Formula
from mdpc.symbolic.boxes import sign_inside
from mdpc.symbolic.forms import value_at
from mdpc.symbolic.probes import Probe


class Condition(NamedTuple):
    """The formula, a polynomial, stands in this relation to 0."""

    formula: Formula
    relation: Literal[">", ">=", "=="]


def conditions_of(
    watched: Iterable[Formula], probe: Probe, box: Sequence[Interval], *, strict: bool
) -> list[Condition]:
    """Each formula keeps its sign or, unless `strict`, may also be 0. What the box implies is left
    out."""
    found: list[Condition] = []
    for formula in dict.fromkeys(watched):
        if probe.peek(formula) == 0:
            found.append(Condition(Formula.whole(formula.numerator), "=="))
            continue
        rest = Formula.whole(formula.numerator**0)
        for part in (formula.numerator, formula.denominator):
            for factor, power in part.factor()[1]:
                positive = Formula.whole(factor * probe.sign_of(factor))
                if sign_inside(factor, box) is None and power % 2:
                    rest *= positive
                elif strict and _may_vanish(positive, box):
                    found.append(Condition(positive, ">"))
        if rest != 1:
            found.append(Condition(rest, ">" if strict else ">="))
    return list(dict.fromkeys(found))


def _may_vanish(positive: Formula, box: Sequence[Interval]) -> bool:
    """Inside the box, or at one of its closed ends."""
    polynomial = positive.numerator
    used = [at for at, degree in enumerate(polynomial.degrees()) if degree]
    if sign_inside(polynomial, box) is None:
        return True
    ends = [end.low for end in box[used[0]].ends_apart() if end.is_point]
    if len(used) > 1:
        return any(box[at].has_low or box[at].has_high for at in used)
    return any(value_at(positive, [end] * len(box)) == 0 for end in ends)
