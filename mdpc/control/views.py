"""A ControlSolution as a document."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from mdpc.base.diagnostics import SpecError, listing
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import exact_text, json_float, show, to_float
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value
from mdpc.base.numbers.reals import sympy_operation, to_sympy
from mdpc.control.matrices import nearest
from mdpc.control.solution import ControlSolution, bounds_of
from mdpc.native.kernels import Array
from mdpc.render.blocks import Block, Figure, Lines, Picture, Section, Table
from mdpc.render.captions import describe
from mdpc.render.document import Detail, Document, Focus, require_matplotlib
from mdpc.render.encoding import Row
from mdpc.render.numbers import rounded

if TYPE_CHECKING:
    from sympy import Expr

_MOST_WRITTEN_OUT = 3


def closed_form(number: Number, symbols: Sequence[str]) -> "Expr":
    import sympy

    def leaf(x: Number) -> "Expr":
        is_symbol = isinstance(x, Parameter) and x.name in symbols
        return sympy.Symbol(x.name) if is_symbol else to_sympy(current_value(x))

    def combine(name: str, operands: "list[Expr]") -> "Expr":
        found = sympy_operation(name, operands)
        return sympy.cancel(found) if found.is_rational_function() else found

    if not isinstance(number, Parametric):
        return sympy.together(sympy.expand(sympy.radsimp(leaf(number)), log=False))
    return sympy.factor(number.replay(leaf, combine))


def is_negligible(number: Number) -> bool:
    """Whether its bounds do not tell it from 0."""
    lower, upper = bounds_of(number)
    return lower <= 0 <= upper


def numeral(number: Number, digits: int) -> str:
    """Exact if that is short, and otherwise rounded."""
    number = current_value(number)
    if not isinstance(number, Derived) and not (text := show(number)).startswith("≈"):
        return text.partition(" ")[0]
    return "0" if is_negligible(number) else rounded(nearest(number), digits)


def polynomial(terms: Sequence[tuple[Number, str]], digits: int) -> str:
    """From each coefficient and its monomial."""
    text = ""
    for coefficient, monomial in terms:
        if (number := numeral(coefficient, digits)) != "0":
            size = number.lstrip("-")
            term = monomial if size == "1" and monomial else f"{size} {monomial}".strip()
            text += f" {'-' if number.startswith('-') else '+'} {term}"
    return ("-" * text.startswith(" -") + text[3:]) or "0"


def quadratic(form: Array, names: Sequence[str], digits: int) -> str:
    """A symmetric form, written out. The variable that is always 1 has no name."""
    terms = []
    for i, j in combinations_with_replacement(range(len(names)), 2):
        monomial = f"{names[i]}^2" if i == j and names[i] else f"{names[i]} {names[j]}".strip()
        degree = bool(names[i]) + bool(names[j])
        terms.append((-degree, form[i, j] * (1 if i == j else 2), monomial))
    return polynomial([x[1:] for x in sorted(terms, key=lambda x: x[0])], digits)


def _fields(number: Number, is_exact: bool) -> dict[str, object]:
    number = current_value(number)
    value = {"value": json_float(nearest(number) + 0.0)}
    if is_exact and not isinstance(number, Derived):
        return value | {"exact": exact_text(number)}
    return value | dict(zip(("lower", "upper"), map(json_float, bounds_of(number)), strict=True))


class ControlDocument(Document):
    kinds = ("curves", "heatmap", "report")

    def __init__(self, solution: ControlSolution, detail: Detail) -> None:
        self.solution, self._detail, system = solution, detail, solution.system
        self.variables = [system.names[slot] for slot in solution.regulator.slots]
        self.arguments = [argument.name for argument in system.arguments]

    def _steps(self) -> list[ControlSolution]:
        solution = self.solution
        if not (self._detail.everything and solution.model.horizon):
            return [solution]
        return list(map(solution.at_step, range(solution.model.horizon)))

    def sections(self) -> Iterator[Section]:
        solution, digits, model = self.solution, self._detail.digits, self.solution.model
        given = solution.given if isinstance(solution.given, str) else "that was given"
        subject = f"optimal {model.value_noun}s"
        if solution.given is not None:
            subject = f"{model.value_noun}s of the policy {given}"
        how = "exact" if solution.mode == "exact" else "numeric, with proved bounds"
        method = "Riccati's" if solution.given is None else "Lyapunov's"
        blocks: list[Block] = [Lines([describe(model), f"{subject}, by {method} equation, {how}"])]
        for each in [] if self._detail.summary else self._steps():
            blocks += [Lines([f"at step {each.step}"] * bool(model.horizon)), *self.formulas(each)]
        if solution.symbols or (solution.mode != "exact" and not self._detail.summary):
            forms = [f"  {name} = {text}" for name, text in self._closed_forms().items()]
            heading = "closed forms, with V(x) = P x^2 + p x + c and the action -K x + k:"
            blocks.append(Lines([heading, *forms] if forms else []))
        start = solution.start_number
        if solution.mode == "exact":
            line = f"start {model.value_noun}: {show(start)}"
        else:
            lower, upper = bounds_of(start)
            line = f"start {model.value_noun}: {numeral(start, digits)}"
            line += f", between {lower!r} and {upper!r}"
        yield Section([*blocks, Lines([line, *(f"note: {note}" for note in self.notes())])])

    def formulas(self, solution: ControlSolution) -> list[Block]:
        """V and the policy: written out for a few variables, and otherwise as matrices."""
        digits, names, found = self._detail.digits, self.variables, solution.coefficients
        if len(names) > _MOST_WRITTEN_OUT:
            tables = [
                Table(
                    [[numeral(x, digits) for x in row] for row in np.atleast_2d(matrix)],
                    range(len(names)),
                    headings=0,
                    above=[f"{name}:"],
                )
                for name, matrix in found.items()
                if matrix.size
            ]
            line = f"V = x' P x + p' x + c and the action is -K x + k, for x = ({listing(names)})"
            return [Lines([line]), *tables]
        lines = [f"V({', '.join(names)}) = {quadratic(solution.form, [*names, ''], digits)}"]
        if "K" in found:
            for name, row in zip(self.arguments, solution.backup.policy.gain, strict=True):
                lines.append(
                    f"{name} = {polynomial([*zip(row, [*names, ''], strict=True)], digits)}"
                )
        if "covariance" in found and found["covariance"].size:
            rows = (", ".join(numeral(x, digits) for x in row) for row in found["covariance"])
            lines.append(f"plus Gaussian noise with the covariance [{'; '.join(rows)}]")
        return [Lines(lines)]

    def _closed_forms(self) -> dict[str, str]:
        forms = self.solution.closed_forms.items()
        return {name: str(x).replace("**", "^") for name, x in forms if x != 0}

    def notes(self) -> Sequence[str]:
        solution = self.solution
        notes = ["the closed forms hold as far as the problem stays stable and strictly concave"]
        unsolved = "with real variables, measures are only simulated"
        return notes * bool(solution.symbols) + [unsolved] * bool(solution.system.measures)

    def html_sections(self) -> Iterator[Section]:
        yield from self.sections()
        if self.variables:
            yield Section([Figure(partial(self.picture, None, Focus()), "V and the policy")])

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        if not self.variables:
            raise SpecError("this spec has no real variable to draw along")
        require_matplotlib()
        from mdpc.control.plots import draw

        return draw(self.solution, kind, focus)

    def data(self) -> Mapping[str, object]:
        solution, model = self.solution, self.solution.model
        is_exact = solution.mode == "exact"

        def nested(part: Number) -> object:
            if not isinstance(part, np.ndarray):
                return _fields(part, is_exact)
            return list(map(nested, part)) if part.ndim else nested(part.item())

        def members(each: ControlSolution) -> dict[str, object]:
            found = {name: nested(x) for name, x in each.coefficients.items()}
            value = {name: found.pop(name) for name in "Ppc"}
            return {"v": value, "feedback": found or None}

        data: dict[str, object] = {"mode": solution.mode, "objective": model.objective.noun}
        data["discount"] = model.discount
        if model.horizon:
            data |= {"horizon": model.horizon, "step": solution.step}
        if model.objective.temperature != 0:
            data["entropy"] = to_float(model.objective.temperature)
        data |= {"variables": self.variables, "arguments": self.arguments, "notes": self.notes()}
        data |= {"start_value": nested(solution.start_number), **members(solution)}
        if forms := solution.closed_forms:
            data["closed_forms"] = {name: str(x) for name, x in forms.items()}
        if len(steps := self._steps()) > 1:
            data["steps"] = ({"step": each.step, **members(each)} for each in steps)
        return data

    def rows(self) -> Iterator[Row]:
        has_step, is_exact = bool(self.solution.model.horizon), self.solution.mode == "exact"
        keys = ["value", "exact", "lower", "upper"]
        yield [*["step"] * has_step, "coefficient", "row", "column", *keys]
        x, u = self.variables, self.arguments
        axes = {"P": (x, x), "p": (x,), "K": (u, x), "k": (u,), "covariance": (u, u)}
        for each in self._steps():
            start = {"start_value": np.array([each.start_number], object).reshape(())}
            for name, matrix in (each.coefficients | start).items():
                for place, number in np.ndenumerate(matrix):
                    labels = [axis[at] for axis, at in zip(axes.get(name, ()), place, strict=True)]
                    fields = _fields(number, is_exact)
                    if "exact" in fields:
                        fields["exact"] = current_value(number)
                    step = [each.step] * has_step
                    yield [*step, name, *[*labels, None, None][:2], *map(fields.get, keys)]
