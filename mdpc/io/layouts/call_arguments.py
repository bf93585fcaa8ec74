"""The states and actions that a user's function is given: each serves as its name and its number.

`s == "A"`, `s == 0` and `array[s]` all work. A dictionary finds a key by its hash, though, and an
object has only one. The wrong one would silently read the defaults of a `defaultdict`, so a
function that hashes its arguments is first probed, to see which kind of key its dictionaries hold.
"""

import gc
import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, SpecWarning

Role = Literal["state", "action"]
_ROLES: tuple[Role, Role] = "state", "action"
_T = TypeVar("_T")
# Probing stops after so many states, once a key has been found or a call has failed.
_PROBED_STATES = 300


class _Abort(BaseException):
    """Leaves the user's function, past any `except Exception` in it."""


class Arguments:
    """Makes arguments that hash as numbers for the roles in `numbered`, and otherwise as names."""

    def __init__(self, numbered: Iterable[Role] = ()) -> None:
        self.numbered = frozenset(numbered)

    def make(self, role: Role, name: str | int, number: int) -> str | int:
        if isinstance(name, int):
            return name
        key = _Number(number) if role in self.numbered else _Name(name)
        key.name, key.number, key.role, key.maker = name, number, role, self
        return key

    def call(self, function: Callable[..., object], arguments: Iterable[object]) -> object:
        return function(*arguments)

    def on_hash(self, key: "_Key") -> None:
        pass

    def on_match(self, key: "_Key") -> None:
        pass


def call_all(source: str, calls: Callable[[Arguments], Iterable[_T]]) -> list[_T]:
    """What `calls` yields, given arguments that hash as the function's keys do."""
    with _HashGuard() as guard:
        try:
            return list(calls(guard))
        except (_Abort, Exception):  # a tensor or a data frame may take only a real integer
            pass
    probes = [_Probe(roles) for roles in ((), ("state",), ("action",), _ROLES)]
    try:
        for probe in probes:
            with probe:
                probe.run(calls(probe))
    finally:
        has_defaulted = _remove_stored_defaults()
    found = {(role, role in probe.numbered) for probe in probes for role in probe.found}
    for role in _ROLES:
        if {(role, False), (role, True)} <= found:
            message = f"{source} looks up the {role} among both names and numbers"
            hint = f"write `int({role})` for its number and `str({role})` for its name"
            raise SpecError(Diagnostic(message, notes=(hint,)))
    # Some tables, such as those of pandas, tell of a missing key only by raising.
    best = max(probes, key=lambda probe: (len(probe.found), -probe.errors))
    if has_defaulted and not best.found:
        message = f"{source} finds no state in its `defaultdict`, either by name or by number"
        warnings.warn(SpecWarning(Diagnostic(message)), stacklevel=2)
    return list(calls(Arguments(best.numbered)))


def _remove_stored_defaults() -> bool:
    """Take out what each `defaultdict` stored when a probe missed. Returns whether any did.

    Nothing tells a key that it is being stored, so they are sought among all live objects.
    """
    has_removed = False
    for table in gc.get_objects():
        while issubclass(type(table), defaultdict) and _is_probed(next(reversed(table), None)):
            table.popitem()
            has_removed = True
    return has_removed


def _is_probed(key: object) -> bool:
    if isinstance(key, tuple):
        return any(map(_is_probed, key))
    return isinstance(key, _Key) and isinstance(key.maker, _Probe)


class _HashGuard(Arguments):
    """Aborts a call that hashes an argument. Arguments that outlive its `with` are ordinary."""

    is_active = True

    def __enter__(self) -> "_HashGuard":
        return self

    def __exit__(self, *_: object) -> None:
        self.is_active = False

    def on_hash(self, key: "_Key") -> None:
        if self.is_active:
            raise _Abort


class _Probe(_HashGuard):
    """Records the roles whose arguments a dictionary or set has found.

    A look-up hashes its key, and compares it only with a stored key of the same hash.
    """

    def __init__(self, numbered: Iterable[Role]) -> None:
        super().__init__(numbered)
        self.found, self.errors = set[Role](), 0
        self._pending: dict[int, object] = {}

    def run(self, results: Iterable[object]) -> None:
        for done, _ in enumerate(results):
            if (self.found or self.errors) and done >= _PROBED_STATES:
                return

    def call(self, function: Callable[..., object], arguments: Iterable[object]) -> object:
        self._pending.clear()
        try:
            function(*arguments)
        except Exception:  # the user's own, which the real calls will raise again
            self.errors += 1
        return None

    def on_hash(self, key: "_Key") -> None:
        if self.is_active:
            self._pending[id(key)] = _call_site()

    def on_match(self, key: "_Key") -> None:
        if self.is_active and self._pending.pop(id(key), None) == _call_site():
            self.found.add(key.role)


def _call_site() -> tuple[int, int] | None:
    """The instruction of the user's code that is running, to tell one look-up from another."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return None if frame is None else (id(frame.f_code), frame.f_lasti)


class _Key:
    name: str
    number: int
    role: Role
    maker: Arguments
    # So that NumPy leaves `np.int64(0) == key` to `__eq__`.
    __array_ufunc__ = None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _Key):
            return self._equals_key(other)
        is_equal = (self.name if isinstance(other, str) else self.number) == other
        if isinstance(is_equal, bool | np.bool_) and is_equal:
            self.maker.on_match(self)
        return is_equal

    def _equals_key(self, other: "_Key") -> bool:
        """A key that a finished probe left behind, as in an `lru_cache`, equals nothing new."""
        if self.name != other.name or self.maker is other.maker:
            return self.name == other.name
        if any(isinstance(key.maker, _Probe) and not key.maker.is_active for key in (self, other)):
            return False
        self.maker.on_match(self)
        other.maker.on_match(other)
        return True

    def __ne__(self, other: object) -> bool:
        return (self == other) ^ True

    def __hash__(self) -> int:
        self.maker.on_hash(self)
        return hash(self.number if isinstance(self, int) else self.name)

    def __index__(self) -> int:
        return self.number

    __int__ = __index__

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type, tuple[str | int]]:
        return (int, (self.number,)) if isinstance(self, int) else (str, (self.name,))


class _Name(_Key, str):
    pass


class _Number(_Key, int):
    pass
