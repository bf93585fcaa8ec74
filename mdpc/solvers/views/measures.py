"""The totals of a solution's measures, and the prices of its requirements, in each format."""

from collections.abc import Mapping
from contextlib import suppress

from mdpc.base.diagnostics import Undecided
from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.parametric import current_value
from mdpc.model.measures import Requirement
from mdpc.render.blocks import Table
from mdpc.render.encoding import Raw, dumps
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Vector
from mdpc.solvers.views.numbers import fields, for_json, for_people


def measure_table(solution: Solution, digits: int) -> Table:
    model, prices = solution.model, solution.price_vectors
    rows = [["measure", "total" + model.objective.unit]]
    is_judged = bool(model.requirements) and not solution.step
    rows[0] += ["required", "price" if prices else "met"] * is_judged
    for name, total in solution.measure_totals.items():
        discount = model.measures[name].discount
        own = "" if discount is None else f" (discount {show(current_value(discount))})"
        rows.append([name + own, *for_people(total, digits)])
        if is_judged and (wanted := [x for x in model.requirements if x.measure == name]):
            bounds = ", ".join(f"{x.order} {show(current_value(x.bound))}" for x in wanted)
            rows[-1].append(bounds)
            rows[-1] += for_people(prices[name], digits) if prices else [_verdict(total, wanted)]
    return Table(rows)


def _verdict(total: Vector, requirements: list[Requirement]) -> str:
    with suppress(Undecided):
        slacks = ((total.number(0) - current_value(x.bound)) * x.sign for x in requirements)
        return "yes" if all(slack >= 0 for slack in slacks) else "no"
    return "too close to tell"


def measure_members(solution: Solution) -> dict[str, Raw]:
    def as_object(numbers: Mapping[str, Vector]) -> Raw:
        members = (f"{dumps(name)}: {for_json(x)[0]}" for name, x in numbers.items())
        return Raw("{" + ", ".join(members) + "}")

    both = {"measures": solution.measure_totals, "prices": solution.price_vectors}
    return {key: as_object(numbers) for key, numbers in both.items() if numbers}


def measure_columns(solution: Solution) -> dict[str, Raw]:
    """For a CSV summary: `total_fuel`, with `total_fuel_exact` or its bounds, and so on."""
    return {
        f"{kind}_{name}" + f"_{part}" * (part != "value"): Raw(texts[0])
        for kind, numbers in (("total", solution.measure_totals), ("price", solution.price_vectors))
        for name, number in numbers.items()
        for part, texts in fields(number).items()
    }
