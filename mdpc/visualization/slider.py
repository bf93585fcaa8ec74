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
from mdpc.render.columns import counted
from mdpc.render.markup import Html, joined, tag
from mdpc.render.numbers import brief, equation
from mdpc.solvers.views.html import BEST
from mdpc.solvers.views.numbers import digits_for
from mdpc.symbolic.notation import PlainNotation
from mdpc.symbolic.pieces import Quantity
from mdpc.symbolic.solution import Region, SymbolicSolution

_MOST_BYTES = 20_000_000
_LONGEST_LABEL, _LONGEST_FORMULA = 16, 80


def slider(solution: SymbolicSolution, tolerance: float, moves_rewards: bool) -> Html:
    """The control and its data. The slider stops at the multiples of a power of 10, and at the
    breakpoints."""
    plain, (low, high) = PlainNotation(solution.names), solution.plot_range()
    decimals = max(0, 3 - math.floor(math.log10(float(high - low) * 3)))
    step = fmpq(1, 10**decimals)
    stops = range(int((low / step).ceil()), int((high / step).floor()) + 1)
    valid = [region for region in solution.regions if region.problem is None]
    stops = range(_first_stop(valid[0], stops, step), _end_stop(valid[-1], stops, step))
    now, forms = solution.point[0], _Forms()
    marks = solution.exact_breakpoints
    points = [_point(solution, point, plain) for point in [now, *marks]]
    data = {
        "decimals": decimals,
        "digits": digits_for(tolerance),
        "mark": BEST,
        "mixes": bool(solution.evaluated and solution.evaluated.mixes),
        "movesRewards": moves_rewards,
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
        autocomplete="off",
        **{k: f"{float(x):.{decimals}f}" for k, x in ends.items()},
    )
    least, length = float(ends["min"]), float(ends["max"] - ends["min"]) or 1
    ticks = (
        tag("i", style=f"left: {min(max((float(x) - least) / length, 0), 1):.2%}") for x in marks
    )
    menu = tag(
        "select",
        tag("option", counted(len(marks), "breakpoint"), disabled=""),
        *(tag("option", x["text"]) for x in points[1:]),
        id="breakpoints",
        autocomplete="off",
        aria_label="Breakpoints",
    )
    back = tag("button", "‹", data_way=-1, aria_label="Previous breakpoint")
    forth = tag("button", "›", data_way=1, aria_label="Next breakpoint")
    bar = tag(
        "div",
        tag("label", setting(solution), for_="slider"),
        tag("div", tag("div", *ticks, class_="ticks"), control, class_="track"),
        tag("div", *[back, menu, forth] * bool(marks), tag("button", "Reset", id="reset")),
        class_="slider scripted",
    )
    # In a script element, only a `<` could end the data.
    text = Html(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))
    return joined([bar, tag("script", text, type="application/json", id="closed-forms")])


def setting(solution: SymbolicSolution) -> Html:
    """The parameter and its value, which follows the slider."""
    value = equation("", brief(solution.point[0], 8))
    return joined([PlainNotation(solution.names).symbols[0], tag("span", value, data_setting="")])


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
    """A stop. An irrational point is evaluated at its float, but keeps its own region."""
    is_exact = not isinstance(point, Derived)
    rational = fmpq(point if is_exact else from_python(float(point)))
    text = show(point) if is_exact and point not in solution.exact_breakpoints else plain(point)
    return {
        "text": text if len(text) <= _LONGEST_LABEL else f"≈ {float(point):.6g}",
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
    start, columns = piece.closed_form("start", 0), 1 + model.objective.is_per_step
    formula = plain(start) if region.problem is None else ""
    about = region.problem or f"start = {formula}" * (len(formula) <= _LONGEST_FORMULA)

    def numbered(quantities: list[Quantity], count: int) -> list[list[int]]:
        return [
            [forms(piece.closed_form(x, at)) for at in range(count)] for x in quantities[:columns]
        ]

    return {
        "end": end,
        "text": f"{region}: {about}" if about else str(region),
        "start": forms(start),
        "v": numbered(["V", "bias"], model.state_count),
        "q": numbered(["Q", "bias_Q"], model.graph.choice_count),
        "best": None if solution.current.evaluated else [] if region.problem else best,
    }
