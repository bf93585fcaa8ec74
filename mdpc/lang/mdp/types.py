"""The language's types, and `Typed`, a checked expression."""

from collections.abc import Sized
from typing import Any, NamedTuple

from mdpc.base.numbers.numerals import show_exactly
from mdpc.lang.ir.expressions import Apply, Const, Expr
from mdpc.model.states import BOOL_LABELS

_LONGEST_UNROLLED = 1000


class Type(NamedTuple):
    """`name` and `labels` are an enum's; `item` and `key` are a collection's. A table from
    `csv` has the title and the type of each of its `columns`."""

    kind: str
    item: "Type | None" = None
    key: "Type | None" = None
    name: str = ""
    labels: tuple[str, ...] | None = None
    columns: "tuple[tuple[str, Type], ...]" = ()

    @property
    def is_whole(self) -> bool:
        return self.kind in ("integer", "bool", "enum", "state")

    @property
    def is_numeric(self) -> bool:
        return self in _NUMERIC

    @property
    def is_sortable(self) -> bool:
        if self.kind == "list" and self.item is not None:
            return self.item.is_sortable
        return self.is_whole or self.is_numeric or self in (STRING, ACTION, NOTHING)

    @property
    def depth(self) -> int:
        """How many collections lie within one another."""
        return max((1 + part.depth for part in (self.item, self.key) if part), default=0)

    @property
    def member(self) -> "Type | None":
        """What a loop over it visits, and what `in` looks for."""
        if self.kind in ("list", "set", "range"):
            return self.item
        return self if self == STRING else self.key

    def spell(self, value: Any) -> str:
        """A value of this type as a spec would write it."""
        if self.labels is not None:
            return self.labels[int(value)]
        if self.kind in ("list", "set") and self.item is not None:
            items = ",".join(map(self.item.spell, value if self.kind == "list" else sorted(value)))
            return f"[{items}]" if self.kind == "list" else f"{{{items}}}"
        if self.is_numeric:
            return show_exactly(value).partition(" ≈")[0]
        return f'"{value}"' if self == STRING else str(value)

    def __str__(self) -> str:
        if self.kind == "enum":
            return f"a value of {self.name}"
        if self.item is not None and self.item != NOTHING and self.kind != "range":
            return f"a {self.kind} of {self.item.name or _WORDS[self.item.kind].split()[1] + 's'}"
        return _WORDS[self.kind]


INTEGER = Type("integer")
# An integer to an integer power: an integer unless the exponent turns out negative.
POWER = Type("power")
NUMBER = Type("number")
BOOL = Type("bool", labels=BOOL_LABELS)
STRING = Type("string")
STATE = Type("state")
ACTION = Type("action")
# The items of an empty collection.
NOTHING = Type("nothing")
# The items of columns that differ in type, before one is picked by its title.
CELL = Type("cell")

_NUMERIC = (INTEGER, POWER, NUMBER)
_WORDS = {
    **{kind: f"a {kind}" for kind in ("bool", "string", "list", "set", "range", "table", "state")},
    "integer": "an integer",
    "power": "an integer",
    "number": "a rational",
    "action": "an action",
    "distribution": "a distribution",
    "cell": "a cell of any column",
    "nothing": "no value",
}


class Typed(NamedTuple):
    """A checked expression. It is `parametric` if its value may depend on a `param`."""

    expr: Expr
    type: Type
    parametric: bool = False

    def elements(self) -> "list[Typed] | None":
        """The members of a short collection whose length is known now."""
        member = self.type.member
        match self.expr:
            case Apply("pack", parts) if member:
                return [typed(part, member, self) for part in parts]
            case Const(items) if member and not _is_long(items):
                ordered = sorted(items) if isinstance(items, frozenset) else items
                return [typed(Const(item), member, self) for item in ordered]
        return None

    def ends(self) -> tuple[Expr, Expr] | None:
        """The lowest and highest member of a range."""
        match self.expr:
            case Apply("range", (low, high)):
                return low, high
            case Const(range() as items):
                return Const(items.start), Const(items.stop - 1)
        return None


def typed(expr: Expr, kind: Type, *sources: Typed) -> Typed:
    """The result of an operation on `sources`. A constant that is whole counts as an integer."""
    if isinstance(expr, Const) and expr.whole:
        return Typed(expr, INTEGER if kind.is_numeric else kind)
    return Typed(expr, kind, any(source.parametric for source in sources))


def join(first: Type, second: Type) -> Type | None:
    """The least type that holds the values of both (their least upper bound), if there is one."""
    if first == second or second == NOTHING:
        return first
    if first == NOTHING:
        return second
    if first.is_numeric and second.is_numeric:
        return max(first, second, key=_NUMERIC.index)
    if first.kind != second.kind or first.item is None or second.item is None:
        return None
    item = join(first.item, second.item)
    key = join(first.key, second.key) if first.key and second.key else None
    if item is None or (first.key and key is None):
        return None
    return Type(first.kind, item, key)


def _is_long(items: Sized) -> bool:
    if isinstance(items, range):
        return bool(items[_LONGEST_UNROLLED:])
    return len(items) > _LONGEST_UNROLLED
