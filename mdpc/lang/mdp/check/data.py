"""Checks `csv(…)` and `matrix(…)`, and types the data that they and settings bring in."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flint import fmpq

from mdpc.base.diagnostics import LimitError, Span, SpecError, listing
from mdpc.lang.ir.expressions import Const
from mdpc.lang.ir.operations import OPERATIONS
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.scope import Scope
from mdpc.lang.mdp.data import DATA_FUNCTIONS, Columns, Data, DataReader
from mdpc.lang.mdp.types import BOOL, CELL, INTEGER, NOTHING, NUMBER, STRING, Type, Typed, join

_STRINGS = Type("list", STRING)
_FORMS = {
    "csv": 'write `csv("life.csv")`, or `csv("demand.csv", key="units", value="share")`',
    "matrix": 'write `matrix("P.csv")` or `matrix("P.npy")`',
}


class _Misfit(Exception):
    """Data that has no type of the language, or not the one that is wanted."""


def check_data_call(call: syntax.CallExpr, scope: Scope) -> Typed:
    name, context, given = call.function.text, scope.context, _arguments(call, scope)
    source = _texts(given["file"], scope)
    if name == "matrix":
        data = _read(lambda reader: reader.matrix(source), call.span, scope)
    elif "key" in given:
        *keys, value = _titles(given, scope)
        data = _read(lambda reader: reader.lookup(source, keys, value), call.span, scope)
    else:
        data = _read(lambda reader: reader.columns(source, context.titles), call.span, scope)
    try:
        found = _typed(data.value, None, scope)
    except _Misfit as misfit:
        scope.fail(f"this data cannot be a constant: {misfit}", call.span)
    if isinstance(source, str):
        context.data_read.setdefault(call, {})[source] = found
    return found


def data_setting(
    node: syntax.ConstDecl | syntax.ParamDecl, given: object, wanted: Type, scope: Scope
) -> Typed | None:
    """The value of a setting that is a file or a collection. None for any other setting."""
    is_file = names_a_file(given) and wanted != STRING
    is_collection = isinstance(given, Mapping | list | tuple) or getattr(given, "ndim", 0) > 0
    if not (is_file or (is_collection and wanted.kind in ("list", "table"))):
        return None
    name, titles = node.name.text, _titles_read(node.value, scope)
    data = _read(lambda reader: reader.setting(given, wanted, titles), node.name.span, scope)
    try:
        found = _typed(data.value, wanted, scope)
    except _Misfit as misfit:
        if isinstance(given, Mapping | list | tuple):
            return None  # its strings may be expressions
        message = f"`{name}` is {wanted}, so it cannot be set to this data: {misfit}"
        scope.fail(message, node.name.span, *data.text_cells)
    scope.context.data_set[name] = found
    return found


def names_a_file(setting: object) -> bool:
    return isinstance(setting, os.PathLike) or (isinstance(setting, str) and setting[:1] == "@")


def _arguments(call: syntax.CallExpr, scope: Scope) -> dict[str, syntax.Expression]:
    name = call.function.text
    words = ["file", "key", "value"] if name == "csv" else ["file"]
    given = {
        x.target.text if isinstance(x, syntax.NamedArgument) else word: (
            x.value if isinstance(x, syntax.NamedArgument) else x
        )
        for word, x in zip(words, call.arguments, strict=False)
    }
    if len(given) < len(call.arguments) or set(given) not in ({"file"}, set(words)):
        scope.fail(f"these are not the arguments of `{name}`", call.span, _FORMS[name])
    return given


def _texts(node: syntax.Expression, scope: Scope) -> str | tuple[str, ...]:
    """A constant string, or list of strings."""
    value = scope.infer(node)
    value = scope.coerce(value, _STRINGS if value.type.kind == "list" else STRING, node.span)
    texts: str | tuple[str, ...] = scope.evaluate(value, node.span)
    return texts


def _titles(given: Mapping[str, syntax.Expression], scope: Scope) -> list[str]:
    """Those of the keys, and then that of the value."""
    keys, value = _texts(given["key"], scope), given["value"]
    if keys == ():
        scope.fail("a key needs at least one column", given["key"].span)
    last = scope.evaluate(scope.expect(value, STRING), value.span)
    return [keys, last] if isinstance(keys, str) else [*keys, last]


def _titles_read(default: syntax.Expression, scope: Scope) -> list[str]:
    """The columns of `csv(…, key=…, value=…)` or of `…["title"]`, or else all that may be meant."""
    match default:
        case syntax.CallExpr(function=name, arguments=[_, _, _]) if (
            name.text in DATA_FUNCTIONS and not scope.context.function(name.text)
        ):
            return _titles(_arguments(default, scope), scope)
        case syntax.IndexExpr(index=syntax.StringLiteral() as title):
            return [scope.evaluate(scope.infer(title), title.span)]
    return [title for title, _ in scope.context.types[default].columns]


def _read(read: Callable[[DataReader], Data], span: Span, scope: Scope) -> Data:
    context = scope.context
    if context.reader is None:
        scope.fail("no data can be read here", span)
    try:
        data = read(context.reader)
    except LimitError as error:
        raise LimitError(error.diagnostics[0]._replace(span=span)) from None
    except SpecError as error:
        scope.fail(error.diagnostics[0].message, span, *error.diagnostics[0].notes)
    for note in data.notes:
        context.note(note, span)
    context.text_cells += data.text_cells
    return data


def _typed(value: Any, wanted: Type | None, scope: Scope) -> Typed:
    if isinstance(value, Columns):
        return _columns(value, wanted, scope)
    if isinstance(value, dict) and (wanted is None or wanted.kind == "table"):
        keys, key = _members(list(value), wanted and wanted.key, scope)
        items, item = _members(list(value.values()), wanted and wanted.item, scope)
        if len(set(keys)) < len(keys):
            raise _Misfit("it has one key twice")
        return _table(keys, items, Type("table", item, key))
    is_listed = wanted is None or wanted.kind in ("list", "set")
    if isinstance(value, tuple) and is_listed:
        items, item = _members(value, wanted and wanted.item, scope)
        if wanted is not None and wanted.kind == "set":
            return Typed(Const(frozenset(items)), Type("set", item))
        return Typed(Const(items), Type("list", item))
    if isinstance(value, dict | tuple):
        found = "a table" if isinstance(value, dict) else "a list"
        raise _Misfit(f"it has {found} where {wanted} is needed")
    (only,), kind = _members([value], wanted, scope)
    return Typed(Const(only), kind)


def _members(
    values: Sequence[Any], wanted: Type | None, scope: Scope
) -> tuple[tuple[object, ...], Type]:
    """The members of a collection, and the type that they share."""
    kinds, wanted = set(map(type, values)), None if wanted == NOTHING else wanted
    if kinds <= {int, fmpq} and (wanted is None or wanted.is_numeric or not kinds):
        return tuple(values), NUMBER if fmpq in kinds else INTEGER if kinds else NOTHING
    if kinds == {bool} and wanted in (None, BOOL):
        return tuple(values), BOOL
    if kinds == {str}:
        return _words(values, wanted or _enum_of(values, scope) or STRING, scope)
    if not all(issubclass(kind, tuple | dict) for kind in kinds):
        if wanted is None:
            raise _Misfit("its items differ in type")
        if len(kinds) == 1 or kinds <= {int, fmpq}:
            raise _Misfit(f"it has `{values[0]}` where {wanted} is needed")
    parts = [_typed(value, wanted, scope) for value in values]
    common = NOTHING
    for part in parts:
        if (joined := join(common, part.type)) is None:
            raise _Misfit(f"it has both {common} and {part.type}")
        common = joined
    return tuple(part.expr.value for part in parts if isinstance(part.expr, Const)), common


def _words(texts: Sequence[str], wanted: Type, scope: Scope) -> tuple[tuple[object, ...], Type]:
    if wanted == STRING:
        return tuple(texts), STRING
    if wanted.labels is None:
        raise _Misfit(f"it has the text `{texts[0]}` where {wanted} is needed")
    symbols = (False, True) if wanted == BOOL else range(len(wanted.labels))
    numbers = dict(zip(wanted.labels, symbols, strict=True))
    for text in texts:
        if text not in numbers:
            raise _Misfit(f"`{text}` is none of {listing(wanted.labels)}")
    return tuple(numbers[text] for text in texts), wanted


def _enum_of(texts: Sequence[str], scope: Scope) -> Type | None:
    """The enum of which all of these are symbols."""
    context = scope.context
    if not isinstance(context.declarations.get(texts[0]), syntax.Identifier):
        return None
    kind = context.values[texts[0]]().type
    return kind if set(texts) <= set(kind.labels or ()) else None


def _columns(table: Columns, wanted: Type | None, scope: Scope) -> Typed:
    if wanted is not None and not wanted.columns:
        return _typed(dict(table), wanted, scope)
    cells, columns, common = [], [], NOTHING
    for title, column in table.items():
        items, kind = _members(column, None, scope)
        cells.append(items)
        columns.append((title, Type("list", kind)))
        common = join(common, kind) or CELL
    kind = Type("table", Type("list", common), STRING, columns=tuple(columns))
    return _table(list(table), cells, kind)


def _table(keys: Sequence[object], items: Sequence[object], kind: Type) -> Typed:
    pairs = zip(keys, items, strict=True)
    return Typed(Const(OPERATIONS["table"].python(pairs, (kind.key or NOTHING).spell)), kind)
