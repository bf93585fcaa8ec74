"""A model in a few words, for the headings of tables and the titles of pictures."""

import os

from mdpc.base.numbers.numerals import show
from mdpc.base.numbers.parametric import Parameter, Parametric
from mdpc.model.model import Model
from mdpc.render.columns import counted, shortened
from mdpc.render.numbers import brief, equation

_MOST_PARAMETERS = 4
# What a discount that is not a parameter may be called.
DISCOUNT_NAMES = ("gamma", "γ", "discount")


def value_word(model: Model) -> str:
    if model.question is not None and model.question.is_probability:
        return "probability"
    return model.value_noun


def name_of(model: Model) -> str:
    """Its file's stem, if it has a file."""
    name = "<none>" if model.source is None else model.source.name
    return "" if name.startswith("<") else os.path.splitext(os.path.basename(name))[0]


def setting_of(model: Model, without: str | None = None) -> str:
    """The objective and the values of the parameters, less the parameter `without`."""
    objective, parts = model.objective, []
    # A number that is computed from parameters may move with `without`.
    moving = Parameter if without is None else Parametric
    if model.question is not None:
        parts.append(shortened(model.question.text, 70))
    elif objective.is_per_step:
        parts.append("average reward")
    elif not isinstance(objective.discount, moving) and (
        without not in DISCOUNT_NAMES and (model.horizon is None or objective.discount != 1)
    ):
        parts.append(equation("discount", brief(objective.discount, 8)))
    if model.horizon is not None and model.question is None:
        parts.append(f"horizon {model.horizon:,}")
    if (
        objective.temperature != 0
        and without != "entropy"
        and not isinstance(objective.entropy, moving)
    ):
        parts.append(f"entropy {brief(objective.temperature, 8)}")
    return ", ".join([*parts, *parameters_in(model, without)])


def parameters_in(model: Model, without: str | None = None) -> list[str]:

    known = model.parameters.items()
    values = [equation(name, brief(x.value, 8)) for name, (x, _) in known if name != without]
    return values[:_MOST_PARAMETERS] + ["…"] * (len(values) > _MOST_PARAMETERS)


def heading(model: Model, subject: str) -> str:
    """A picture's title, as in "forest: optimal value and policy"."""
    name = shortened(name_of(model))
    return f"{name}: {subject}" if name else subject[:1].upper() + subject[1:]


def size_of(model: Model) -> str:
    if model.is_continuous:
        return "real variables"
    if model.states.horizon:
        from mdpc.model.time_expansion import distinct_counts

        states, choices = distinct_counts(model)
        return f"{counted(states, 'state')}, {counted(choices, 'choice')}"
    return f"{counted(model.state_count, 'state')}, {counted(model.graph.choice_count, 'choice')}"


def describe(model: Model) -> str:
    """The size and the objective, as in "3 states, 3 choices, discount 0.9"."""
    objective, parts = model.objective, [size_of(model)]
    if model.question is not None and objective.discount == 1:
        return ", ".join([*parts, model.question.text])
    if objective.is_per_step:
        parts.append("average reward")
    elif model.horizon is None or objective.discount != 1:
        parts.append(f"discount {show(objective.discount)}")
    if model.horizon is not None:
        parts.append(f"horizon {model.horizon:,}")
    if objective.temperature != 0:
        parts.append(f"entropy {show(objective.temperature)}")
    return ", ".join(parts)
