"""The primitive operations: each in Python and, beside it, in LLVM if it has a form on integers.

An LLVM form takes the emitter's builder and 64-bit operands. It need not report anything: where
the Python form would fail, or the result would not fit, it calls `require` and Python takes over.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from itertools import chain, product, starmap
from typing import Any, NamedTuple, TypeVar

from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, Undecided
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.arithmetic import add_up
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import brief, show
from mdpc.base.numbers.reals import Real
from mdpc.lang.ir import distributions

_T = TypeVar("_T")
Range = tuple[int, int]
_NESTED = tuple, frozenset, dict


class Operation(NamedTuple):
    """`bounds` takes the operands' ranges to the result's, or to None if it may have no value."""

    python: Callable[..., Any]
    llvm: Callable[..., Any] | None = None
    bounds: Callable[..., Range | None] | None = None


def _is_derived(member: object) -> bool:
    """Whether it is parametric or irrational. Equal such numbers may have different hashes."""
    return any(map(_is_derived, member)) if type(member) is tuple else isinstance(member, Derived)


class _ComparedSet(frozenset[object]):
    """A set whose members are found by comparison, and not by hash."""

    def __contains__(self, item: object) -> bool:
        return any(item == member for member in self)

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(member in self for member in other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = frozenset.__hash__


def _set_of(items: Iterable[object]) -> frozenset[object]:
    members = list(items)
    if not any(map(_is_derived, members)):
        return frozenset(members)
    return _ComparedSet(x for at, x in enumerate(members) if x not in members[:at])


class Table(dict[object, object]):
    """A spec's dictionary. It never changes, so it is hashable."""

    spell_key: Callable[[object], str]

    @cached_property
    def has_derived_keys(self) -> bool:
        return any(map(_is_derived, self))

    @cached_property
    def _hash(self) -> int:
        # Tables that differ in order, or in which parameters they hold, must not merge.
        return hash(tuple(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash


def _at_corners(function: Callable[..., int]) -> Callable[..., Range]:
    """Interval arithmetic for a function that is monotonic in each operand."""

    def bounds(*ranges: Range) -> Range:
        corners = list(starmap(function, product(*ranges)))
        return min(corners), max(corners)

    return bounds


def _checked(python: Callable[..., Number], name: str) -> Operation:
    bounds = _at_corners(getattr(operator, name))
    return Operation(python, lambda b, x, y: b.checked(name, x, y), bounds)


def _comparison(python: Callable[..., object], order: str) -> Operation:
    return Operation(python, lambda b, x, y: b.compare(order, x, y), lambda *_: (0, 1))


def _pick(order: str) -> Callable[..., Any]:
    return lambda b, x, y: b.select(b.compare(order, x, y), x, y)


def _negate_llvm(b: Any, x: Any) -> Any:
    return b.checked("sub", 0, x)


def _multiply(x: Number, y: Number) -> Number:
    result = x * y
    is_long = (
        result.bit_length() if type(result) is int
        else result.height_bits() if type(result) is fmpq
        else 0
    ) > limits.NUMBER_BITS  # fmt: skip
    if is_long:
        raise OverLimit(
            f"this product has more than {limits.NUMBER_BITS:,} bits", limit="NUMBER_BITS"
        )
    return result


def _floor_divide(x: Number, y: Number) -> Number:
    if isinstance(x, int) and isinstance(y, int) and y:
        return x // y
    return arithmetic.floor(arithmetic.divide(x, y))


def _modulo(x: Number, y: Number) -> Number:
    return x - y * _floor_divide(x, y)


def _floor_divide_llvm(b: Any, x: Any, y: Any) -> Any:
    b.require(b.logic("and", y, b.compare("ne", x, -(2**63))))
    # LLVM rounds towards 0; Python rounds down.
    is_negative = b.compare("slt", b.operate("xor", x, y), 0)
    rounded_up = b.logic("and", b.operate("srem", x, y), is_negative)
    return b.operate("sub", b.operate("sdiv", x, y), rounded_up)


def _modulo_llvm(b: Any, x: Any, y: Any) -> Any:
    return b.operate("sub", x, b.operate("mul", y, _floor_divide_llvm(b, x, y)))


def _whole(number: Number) -> int:
    if isinstance(number, Derived) or number.denominator != 1:
        raise Fault(f"an integer is needed here, but the value is {show(number)}")
    return int(number)


def _index(items: Any, key: Any) -> Any:
    if isinstance(items, Table):
        if _is_derived(key) or items.has_derived_keys:
            key = next((known for known in items if known == key), key)
        if key not in items:
            raise Fault(f"this table has no key {items.spell_key(key)}")
    elif not 0 <= key < distributions.size_of(items):
        raise Fault(out_of_bounds(key, distributions.size_of(items)))
    return items[key]


def out_of_bounds(index: int, size: int) -> str:
    valid = f"the indices are 0..{size - 1}" if size else "there is nothing to index"
    return f"index {brief(index)} is out of bounds: {valid}"


def _contains(item: Any, items: Any) -> bool:
    if isinstance(items, range) and not isinstance(item, int):
        return bool(items.start <= item < items.stop and item == arithmetic.floor(item))
    if _is_derived(item) or (isinstance(items, Table) and items.has_derived_keys):
        return any(item == other for other in items)
    return item in items


def _table(pairs: Iterable[tuple[object, object]], spell_key: Callable[[object], str]) -> Table:
    table = Table()
    table.spell_key = spell_key
    for key, value in pairs:
        if _rational(key) in table:
            raise Fault(f"this table has the key {spell_key(key)} twice")
        table[key] = value
    return table


def _rational(member: object) -> object:
    """Refuses irrational numbers, whose equality cannot be decided from their bounds."""
    if isinstance(member, Real):
        if member.is_unknown:
            raise Undecided("a number that is known only by its bounds cannot be in a set")
        raise Fault("an irrational number cannot be a key, in a set or an action's argument")
    return tuple(map(_rational, member)) if type(member) is tuple else member


def _extreme(name: str, pick: Callable[[Number, Number], Number]) -> Operation:
    def python(items: Iterable[Number]) -> Number:
        numbers = list(items)
        if not numbers:
            raise Fault(f"{name} has no value here, since there are no items")
        return reduce(pick, numbers)

    return Operation(python)


def _in_order(items: Any) -> Sequence[Any]:
    """What a loop visits: a set in ascending order, and a table's keys."""
    if distributions.size_of(items) > limits.COLLECTION_SIZE:
        raise OverLimit(
            f"this has over {limits.COLLECTION_SIZE:,} items, too many to go through",
            limit="COLLECTION_SIZE",
        )
    if isinstance(items, frozenset):
        return tuple(sorted(items))
    return tuple(items) if isinstance(items, Table) else items


def _bounded(items: _T) -> _T:
    """Refuses a nested collection that is too large once its shared parts are counted in full."""
    sizes: dict[int, int] = {}

    def size(collection: Any) -> int:
        if id(collection) not in sizes:
            parts = [*collection, *collection.values()] if type(collection) is Table else collection
            sizes[id(collection)] = sum(size(x) if isinstance(x, _NESTED) else 1 for x in parts)
        return max(1, sizes[id(collection)])

    if size(items) > limits.COLLECTION_SIZE:
        message = f"this has over {limits.COLLECTION_SIZE:,} items, counting those within its items"
        raise OverLimit(message, limit="COLLECTION_SIZE")
    return items


def _normalize(weights: Sequence[Number] | Table) -> Sequence[Number] | Table:
    """A list or table of weights, scaled to sum to 1."""
    numbers: Any = tuple(weights.values()) if isinstance(weights, Table) else weights
    for weight in (weight for weight in numbers if weight < 0):
        raise Fault(f"the weight {show(weight)} is negative")
    if (total := add_up(numbers)) == 0:
        raise Fault("these weights sum to 0, so they cannot be scaled to sum to 1")
    shares = tuple([arithmetic.divide(weight, total) for weight in numbers])
    if isinstance(weights, Table):
        return _table(zip(weights, shares, strict=True), weights.spell_key)
    return shares


def _normal_cdf(number: Number, mean: Number = 0, deviation: Number = 1) -> Number:
    if deviation <= 0:
        raise Fault(f"the standard deviation must be positive, but is {show(deviation)}")
    return arithmetic.normal_cdf(arithmetic.divide(number - mean, deviation))


def _spread(spread: Number) -> Number:
    if spread < 0:
        raise Fault(f"the spread of this reward is negative: {show(spread)}")
    return 0


OPERATIONS: dict[str, Operation] = {
    "same": Operation(lambda x: x),
    # Evaluates its operand only to see whether that fails.
    "check": Operation(lambda _: 0),
    "add": _checked(operator.add, "add"),
    "subtract": _checked(operator.sub, "sub"),
    "multiply": _checked(_multiply, "mul"),
    "negate": Operation(operator.neg, _negate_llvm, _at_corners(operator.neg)),
    "divide": Operation(arithmetic.divide),
    "floor_divide": Operation(
        _floor_divide,
        _floor_divide_llvm,
        lambda x, y: _at_corners(operator.floordiv)(x, y) if y[0] > 0 else None,
    ),
    "modulo": Operation(_modulo, _modulo_llvm, lambda _, y: (0, y[1] - 1) if y[0] > 0 else None),
    "power": Operation(arithmetic.power),
    "min": Operation(arithmetic.minimum, _pick("slt"), _at_corners(min)),
    "max": Operation(arithmetic.maximum, _pick("sgt"), _at_corners(max)),
    "abs": Operation(
        arithmetic.absolute,
        lambda b, x: _pick("sgt")(b, x, _negate_llvm(b, x)),
        lambda x: (0, max(-x[0], x[1])),
    ),
    "floor": Operation(arithmetic.floor, lambda _, x: x, lambda x: x),
    "ceil": Operation(lambda x: -arithmetic.floor(-x), lambda _, x: x, lambda x: x),
    "whole": Operation(_whole),
    "exp": Operation(arithmetic.exp),
    "log": Operation(arithmetic.log),
    "sqrt": Operation(arithmetic.sqrt),
    **{x: Operation(getattr(arithmetic, x)) for x in ("sin", "cos", "tan", "atan", "tanh")},
    "normal_cdf": Operation(_normal_cdf),
    "comb": Operation(arithmetic.comb),
    "factorial": Operation(arithmetic.factorial),
    "not": Operation(operator.not_, lambda b, x: b.logic("xor", x, 1), lambda _: (0, 1)),
    "eq": _comparison(operator.eq, "eq"),
    "ne": _comparison(operator.ne, "ne"),
    "lt": _comparison(operator.lt, "slt"),
    "le": _comparison(operator.le, "sle"),
    "gt": _comparison(operator.gt, "sgt"),
    "ge": _comparison(operator.ge, "sge"),
    # Collections
    "range": Operation(lambda low, high: range(low, high + 1)),
    "pack": Operation(lambda *items: items),
    "list": Operation(tuple),
    "flatten": Operation(lambda lists: tuple(chain.from_iterable(lists))),
    "set": Operation(lambda items: _set_of(map(_rational, items))),
    "table": Operation(_table),
    "pairs": Operation(lambda table: tuple(table.items())),
    "in_order": Operation(_in_order),
    "bounded": Operation(_bounded),
    "index": Operation(_index),
    "contains": Operation(_contains),
    "len": Operation(distributions.size_of),
    "sum": Operation(add_up),
    "product": Operation(lambda factors: reduce(_multiply, factors, 1)),
    "normalize": Operation(_normalize),
    "any": Operation(any),
    "all": Operation(all),
    "least": _extreme("min", arithmetic.minimum),
    "greatest": _extreme("max", arithmetic.maximum),
    # Distributions
    "weighted": Operation(distributions.weighted),
    "over_positions": Operation(distributions.over_positions),
    "branching": Operation(distributions.branching),
    "branching_with_rest": Operation(distributions.branching_with_rest),
    "uniform": Operation(distributions.uniform),
    **{name: Operation(x.distribution) for name, x in distributions.DISTRIBUTIONS.items()},
    "check_spread": Operation(_spread),
    # Calls a method by name, as a claim does to get V, Q or the best actions from a solution
    "ask": Operation(lambda oracle, question, *about: getattr(oracle, question)(*about)),
}
