"""The few words and digits that fit in a picture."""

import math
from pathlib import PurePath

from mdpc.base.diagnostics import Source
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import exact_text, show, to_float
from mdpc.model.model import Model
from mdpc.render.columns import shortened
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact, Vector
from mdpc.solvers.views.numbers import for_people, rounded
from mdpc.symbolic.parameters import DISCOUNT_NAMES, parameters_of

_LONGEST_FRACTION, _DIGITS, _MOST_PARAMETERS = 4, 4, 4


def brief(number: Number, digits: int = _DIGITS) -> str:
    """`4.5` or `1/3` where that is exact and short, and otherwise `≈ 17.24`."""
    value = number if isinstance(number, float) else to_float(number)
    if math.isinf(value) and isinstance(number, float | Derived):
        return figure(value)
    if not isinstance(number, float | Derived):
        for text, most in (show(number), digits + 2), (exact_text(number), _LONGEST_FRACTION):
            if len(text.lstrip("-")) <= most and "≈" not in text:
                return text.replace("-", "−")
    return f"≈ {figure(value, digits)}"


def figure(value: float, digits: int = _DIGITS) -> str:
    return rounded(value, digits, known=6).replace("inf", "∞").replace("-", "−")


def equation(left: str, right: str) -> str:
    return f"{left} {right}" if right.startswith("≈") else f"{left} = {right}"


def entry(vector: Vector, at: int) -> str:
    if isinstance(vector, Exact):
        return brief(vector.numbers[at])
    if math.isinf(vector.floats[at]) or vector.lower[at] == vector.upper[at] == 0:
        return figure(float(vector.floats[at]))
    text = for_people(vector.take([at]), _DIGITS)[0]  # type: ignore[arg-type]
    return "≈ " + text.removeprefix("≈ ").replace("-", "−")


def value_word(model: Model) -> str:
    if model.question is not None and model.question.is_probability:
        return "probability"
    return model.value_noun


def source_of(model: Model) -> Source | None:
    tree = getattr(model.origin, "tree", None)
    return None if tree is None else tree.span.source


def name_of(model: Model) -> str:
    """Its file's stem, if it has a file."""
    name = (source_of(model) or Source("<none>", "")).name
    return "" if name.startswith("<") else PurePath(name).stem


def setting_of(model: Model, without: str | None = None) -> str:
    """The objective, and the values of the parameters."""
    objective, parts = model.objective, []
    if model.question is not None:
        parts.append(shortened(model.question.text, 70))
    elif objective.is_per_step:
        parts.append("average reward")
    elif getattr(objective.discount, "name", None) is None and (
        without not in DISCOUNT_NAMES and (objective.horizon is None or objective.discount != 1)
    ):
        parts.append(equation("discount", brief(objective.discount, 8)))
    if objective.horizon is not None and model.question is None:
        parts.append(f"horizon {objective.horizon:,}")
    return ", ".join([*parts, *parameters_in(model, without)])


def parameters_in(model: Model, without: str | None = None) -> list[str]:
    known = parameters_of(model).items()
    values = [equation(name, brief(x.value, 8)) for name, (x, _) in known if name != without]
    return values[:_MOST_PARAMETERS] + ["…"] * (len(values) > _MOST_PARAMETERS)


def heading(model: Model, subject: str) -> str:
    name = shortened(name_of(model))
    return f"{name}: {subject}" if name else subject[:1].upper() + subject[1:]


def subject_of(solution: Solution) -> str:
    word = value_word(solution.model)
    subject = (
        f"optimal {word} and policy" if solution.evaluated is None else f"{word} of the policy"
    )
    return subject + ("" if solution.step is None else f" at step {solution.step:,}")
