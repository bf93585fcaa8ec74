"""What `observe` shows in each state, as scalars with finite domains."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Fault, SpecError
from mdpc.base.numbers.numerals import to_float
from mdpc.explore.blocks import cut
from mdpc.explore.emitters import Emitter, with_search
from mdpc.explore.faults import NeedsPython
from mdpc.explore.python.emitter import PythonMachine
from mdpc.explore.search import Code, Coded, Search
from mdpc.lang.ir.expressions import Apply, Expr, Local
from mdpc.lang.ir.operations import Table
from mdpc.lang.ir.statements import Act, Program
from mdpc.model.outcomes import Feature
from mdpc.model.variables import Variable
from mdpc.native.kernels import Array

_MOST_STATES_IN_PYTHON = 50_000
_LARGEST_INTEGER = 2**53


def observe(
    program: Program, code: Code, words: Array, notes: Callable[[int], list[str]]
) -> list[Feature]:
    """A bare variable keeps its declared domain; any other value spans those that occur."""
    layout = program.layout

    def evaluate(search: Search, expression: Expr) -> Coded:
        blocks = cut((Act(expression, (), program.start_span),))
        values, faulty = search.first_offers(blocks, words)
        for at in faulty[:1]:
            state = layout.unpack(words[at : at + 1])[0]
            try:
                PythonMachine(blocks).menu(state)
            except Fault as fault:
                where = notes(at) or [f"in state {layout.name(state)}, which an `end` leaves"]
                raise SpecError(fault.diagnostic(*where)) from None
            raise NeedsPython
        return values

    def features(search: Search) -> list[Feature]:
        found: list[Feature] = []
        columns = layout.columns(words)
        for expression in _parts(program.observation):
            if isinstance(expression, Local):
                variable = layout.slots[expression.number].variable._replace(length=None)
                found.append(Feature(variable, columns[expression.number]))
            else:
                found += _features(f"observed{len(found)}", *evaluate(search, expression))
        return found

    emitter: Emitter | None = "native" if len(words) > _MOST_STATES_IN_PYTHON else None
    return with_search(program, code, emitter, False, features)


def _parts(expressions: tuple[Expr, ...]) -> list[Expr]:
    """With lists that are written out, and array variables, taken apart."""
    parts: list[Expr] = []
    for expression in expressions:
        if isinstance(expression, Apply) and expression.operation == "pack":
            parts += _parts(expression.operands)
        else:
            parts.append(expression)
    return parts


def _features(name: str, codes: Array, values: list[Any]) -> list[Feature]:
    used, codes = np.unique(codes, return_inverse=True)
    values = [values[code] for code in used]
    if all(isinstance(value, tuple) and len(value) == len(values[0]) for value in values):
        items = enumerate(zip(*values, strict=True))
        return [x for at, item in items for x in _features(f"{name}_{at}", codes, list(item))]
    keys = [_sortable(value) for value in values]
    if all(isinstance(x, float) and x.is_integer() and abs(x) < _LARGEST_INTEGER for x in keys):
        whole = np.array(keys, np.int64)
        return [Feature(Variable(name, int(whole.min()), int(whole.max())), whole[codes])]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    levels = [key if isinstance(key, float) else rank for key, rank in ranks.items()]
    variable = Variable(name, 0, len(ranks) - 1, tuple(map(str, ranks)))
    return [
        Feature(variable, np.array([ranks[key] for key in keys])[codes], np.array(levels, float))
    ]


def _sortable(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, range):
        return (value.start, value.stop) if value else ()
    if isinstance(value, tuple):
        return tuple(map(_sortable, value))
    if isinstance(value, frozenset | Table):
        return tuple(sorted(map(_sortable, value.items() if isinstance(value, Table) else value)))
    # Integers too long for a float must stay apart.
    return value if isinstance(value, int) and abs(value) >= _LARGEST_INTEGER else to_float(value)
