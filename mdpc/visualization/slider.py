"""A slider for one parameter, and the closed forms that slider.js evaluates as it moves."""

import json
import math
from bisect import bisect_left

from flint import fmpq

from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import from_python, show
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite
from mdpc.render.grid import Plane, short_name
from mdpc.render.markup import Html, asset, joined, remark, tag
from mdpc.solvers.views.html import mark_text
from mdpc.symbolic.notation import PlainNotation
from mdpc.symbolic.solution import Region, SymbolicSolution
from mdpc.symbolic.views import formula_text

_MOST_BYTES = 20_000_000
_MOST_BUTTONS, _LONGEST_BUTTON = 12, 16


def slider(solution: SymbolicSolution) -> Html:
    """The control and its data. The slider stops at the multiples of a power of 10."""
    plain, (low, high) = PlainNotation(solution.names), solution.plot_range()
    decimals = max(0, 3 - math.floor(math.log10(float(high - low) * 3)))
    step = fmpq(1, 10**decimals)
    stops = range(int((low / step).ceil()), int((high / step).floor()) + 1)
    valid = [region for region in solution.regions if region.problem is None]
    stops = range(_first_stop(valid[0], stops, step), _end_stop(valid[-1], stops, step))
    now, forms = solution.point[0], _Forms()
    marks = solution.exact_breakpoints[:_MOST_BUTTONS]
    points = [_point(solution, point, plain) for point in [now, *marks]]
    data = {
        "decimals": decimals,
        "mark": mark_text(solution.current),
        "regions": [
            _region(solution, x, forms, _end_stop(x, stops, step)) for x in solution.regions
        ],
        "points": points,
        "forms": forms.listed,
    }
    ends = {"min": stops.start * step, "max": (stops.stop - 1) * step, "step": step}
    control = tag(
        "input",
        type="range",
        id="slider",
        **{k: f"{float(x):.{decimals}f}" for k, x in ends.items()},
    )
    buttons = [tag("button", x["text"], data_point=nth) for nth, x in enumerate(points)]
    bar = tag(
        "div",
        tag("label", f"{plain.symbols[0]} = ", tag("output", id="setting"), for_="slider"),
        control,
        tag("span", id="region"),
        tag(
            "div",
            "as set: ",
            buttons[0],
            " breakpoints: " * bool(marks),
            *buttons[1:],
            class_="remark",
        ),
        class_="slider",
    )
    # In a script element, only a `<` could end the data.
    text = Html(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
    return joined([bar, tag("script", text, type="application/json", id="closed-forms")])


def script() -> Html:
    return tag("script", asset("slider.js", "mdpc.visualization"))


def live_grid(solution: SymbolicSolution, plane: Plane) -> Html:
    """A heat map of cells that slider.js fills in."""
    model, (down, along) = solution.model, plane.axes
    signs = plane.signs or [short_name(model, action) + " " for action in model.actions]

    def cell(at: int) -> Html:
        choices = model.graph.choices(at) if at >= 0 else range(0)
        if not choices:
            return tag("td", class_="terminal" if at >= 0 else None)
        marks = (tag("i", signs[model.action_of_choice[x]], data_choice=x) for x in choices)
        return tag("td", tag("div", data_brief=at), *marks, data_shade=at)

    names = along.labels(range(len(along.values)))
    rows = [tag("tr", *(tag("th", x) for x in [f"{down.name}\\{along.name}", *names]))]
    for name, row in zip(
        down.labels(range(len(down.values))), plane.position.tolist(), strict=True
    ):
        rows.append(tag("tr", tag("th", name), *map(cell, row)))
    key = remark("; ".join(filter(None, [plane.key(model), plane.held])))
    return joined([tag("div", tag("table", *rows, class_="grid"), class_="scrolls"), key])


def _first_stop(region: Region, stops: range, step: fmpq) -> int:
    low, _, has_low, _ = region.interval
    return stops.start + bisect_left(
        stops, True, key=lambda n: low <= n * step if has_low else low < n * step
    )


def _end_stop(region: Region, stops: range, step: fmpq) -> int:
    """The first stop past the region."""
    _, high, _, has_high = region.interval
    return stops.start + bisect_left(
        stops, True, key=lambda n: high < n * step if has_high else high <= n * step
    )


def _point(solution: SymbolicSolution, point: Number, plain: PlainNotation) -> dict[str, object]:
    """A button's data. An irrational point is evaluated at its float, but keeps its own region."""
    is_exact = not isinstance(point, Derived)
    rational = fmpq(point if is_exact else from_python(float(point)))
    text = show(point) if is_exact and point not in solution.exact_breakpoints else plain(point)
    return {
        "text": text if len(text) <= _LONGEST_BUTTON else f"≈ {float(point):.6g}",
        "fraction": [str(rational.p), str(rational.q)],
        "isExact": is_exact,
        "region": next(n for n, x in enumerate(solution.regions) if x.interval.holds(point)),
    }


class _Forms:
    """Numbers the distinct closed forms. Each is listed as the coefficients of its numerator and
    its denominator, or as a word if it is infinite or missing."""

    def __init__(self) -> None:
        self.listed: list[str | list[list[str]]] = []
        self._numbers: dict[str, int] = {}
        self._size = 0

    def __call__(self, form: Number) -> int:
        spelt: str | list[list[str]]
        if form is None or isinstance(form, Infinite):
            spelt = "no value" if form is None else "∞" if form > 0 else "−∞"
        else:
            parts = form.numerator, form.denominator
            spelt = [
                list(map(str, x.coeffs() if isinstance(form, Formula) else [x])) for x in parts
            ]
        number = self._numbers.setdefault(key := str(spelt), len(self.listed))
        if number == len(self.listed):
            self.listed.append(spelt)
            self._size += len(key)
        if self._size > _MOST_BYTES:
            raise LimitError("the closed forms are too long for a page")
        return number


def _region(
    solution: SymbolicSolution, region: Region, forms: _Forms, end: int
) -> dict[str, object]:
    model, piece, plain = solution.model, region.piece, PlainNotation(solution.names)
    best = None if piece.is_best is None else piece.is_best.nonzero()[0].tolist()
    start = piece.closed_form("start", 0)
    return {
        "end": end,
        "text": f"{region}: {region.problem or 'start = ' + formula_text(plain, start)}",
        "start": forms(start),
        "v": [forms(piece.closed_form("V", at)) for at in range(model.state_count)],
        "q": [forms(piece.closed_form("Q", at)) for at in range(model.graph.choice_count)],
        "best": [] if region.problem and solution.current.evaluated is None else best,
    }
