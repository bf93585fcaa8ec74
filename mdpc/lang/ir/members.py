"""Members of sets and keys of tables that depend on parameters. Equal ones hash apart, so they
are found by comparing."""

from collections.abc import Iterable
from typing import Any

from mdpc.base.numbers.derived import Derived


def is_derived(member: Any) -> bool:
    return any(map(is_derived, member)) if type(member) is tuple else isinstance(member, Derived)


class _ComparedSet(frozenset[Any]):
    def __contains__(self, item: object) -> bool:
        return any(item == member for member in self)

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and all(member in self for member in other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = frozenset.__hash__


def set_of(items: Iterable[Any]) -> frozenset[Any]:
    members = list(items)
    if not any(map(is_derived, members)):
        return frozenset(members)
    return _ComparedSet(x for at, x in enumerate(members) if x not in members[:at])
