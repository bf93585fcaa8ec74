"""Sizes past which a job is refused, each set well above real use. docs/limits.md explains them.

Read a limit as `limits.NAME` at the moment of use, since `set_limits` may change it.
"""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from decimal import Decimal, InvalidOperation
from functools import cache, partial
from typing import TypeVar

from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest

# Specs
SPEC_BYTES = 100_000_000
NESTING = 250
NUMBER_BITS = 1 << 20
COLLECTION_SIZE = 10_000_000
LOOP_ROUNDS = 1_000_000
ARRAY_LENGTH = 10_000
EXPRESSION_COUNT = 400_000
PRISM_EXPRESSION_COUNT = 50_000_000
START_CANDIDATES = 1_000_000_000

# Models
OUTCOMES = 2_000_000
DRAW_BITS = 3_000_000_000
OPEN_PATHS = 10_000_000
CHOICES_PER_STATE = 100_000_000
STATES = 200_000_000
BRANCHES = 2_000_000_000
HORIZON = 1_000_000_000
# In bytes; 0 leaves it to the machine.
MEMORY = 0

# Solving
EXACT_BACKUPS = 2_000_000_000
EXACT_DEFAULT_OPERATIONS = 400_000
EXACT_DECISION_OPERATIONS = 1_500_000
EXACT_FALLBACK_BRANCHES = 200_000
EXACT_FALLBACK_OPERATIONS = 100_000_000
RETURN_LAW_WORK = 300_000_000
REGULATOR_PATHS = 5_000
RICCATI_WORK = 30_000_000
SYMBOLIC_SECONDS = 20
POMDP_SECONDS = 10
POMDP_BRANCHES = 30_000_000
TRACED_BACKUPS = 500_000_000
EQUATION_TERMS = 200_000
SWEEP_POINTS = 1_000_000

# Simulating
EPISODES = 200_000_000
EPISODE_STEPS = 100_000_000
TRUNCATED_RETURN_BACKUPS = 200_000_000
STEPWISE_HORIZON = 100_000
TRACED_UPDATES = 1_000_000

# Tables and other output
TABLE_BYTES = 4_000_000_000
EXACTLY_LISTED_OUTCOMES = 200_000
GRAPH_EDGES = 5_000_000
LAYOUT_SECONDS = 120

DEFAULTS: dict[str, int] = {name: x for name, x in globals().items() if name.isupper()}
# States and branches are numbered in 32 bits, and the C stack bounds recursion.
CEILINGS = {"STATES": 2_000_000_000, "BRANCHES": 2_000_000_000, "NESTING": 1_000}
_LARGEST = 10**15
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The rest is for the system, and for what is taken between two checks.
_MEMORY_SHARE = 0.9
_T = TypeVar("_T")


def set_limits(**given: float | str) -> ExitStack:
    """Change limits for this process and its workers.

    Args:
        **given: The new values, by the names in docs/limits.md.

    Returns:
        A context manager. In a `with` statement the change lasts to the end of the block.

    Example:
        >>> with mdpc.set_limits(SWEEP_POINTS=2):
        ...     mdpc.sweep("specs/invest.mdp", {"gamma": [0, 0.5, 1]})
        Traceback (most recent call last):
        mdpc.base.diagnostics.LimitError: error: a sweep may have at most 2 points...
    """
    changes = dict(_checked(name, value) for name, value in given.items())
    undoing = ExitStack()
    undoing.callback(globals().update, {name: globals()[name] for name in changes})
    globals().update(changes)
    return undoing


def with_current_limits(function: Callable[..., _T]) -> Callable[..., _T]:
    """Wrap a function so that, in another process, it runs under this one's limits."""
    return partial(_call_under, {name: globals()[name] for name in DEFAULTS}, function)


def _call_under(values: Mapping[str, int], function: Callable[..., _T], *arguments: object) -> _T:
    globals().update(values)
    return function(*arguments)


def _checked(given_name: str, given: object) -> tuple[str, int]:
    name = given_name.strip().upper().replace("-", "_")
    if name not in DEFAULTS:
        notes = *suggest(name, DEFAULTS), f"the limits are {listing(DEFAULTS, len(DEFAULTS))}"
        raise SpecError(Diagnostic(f"there is no limit called `{given_name}`", notes=notes))
    most = CEILINGS.get(name, _LARGEST)
    try:
        value = Decimal(str(given))
        if 0 <= value <= most and value == int(value):
            return name, int(value)
    except InvalidOperation:
        pass
    wanted = f"a whole number from 0 to {most:,}, written like 500000 or 5e5"
    raise SpecError(f"the limit {name} must be {wanted}, but is {given!r}")


def check_memory(size: int, *notes: str) -> None:
    """Raise `LimitError` if `size` bytes are more than this process may use."""
    if size > (most := MEMORY or int(_MEMORY_SHARE * _total_memory())):
        message = f"this job needs more than the {most / 1e9:.3g} GB of memory that it may use"
        raise LimitError(Diagnostic(message, notes=notes), limit="MEMORY")


def check_table(size: int, what: str, *advice: str) -> None:
    """Raise `LimitError` if a dense array of `size` bytes would be too large."""
    if size > TABLE_BYTES:
        message = f"{what} would take {size:,} bytes, over the limit of {TABLE_BYTES:,}"
        raise LimitError(Diagnostic(message, notes=advice), limit="TABLE_BYTES")
    check_memory(size, *advice)


def check_memory_use() -> None:
    """Raise `LimitError` before Linux would kill this process. Other systems swap or refuse."""
    if sys.platform != "linux":
        return
    with suppress(OSError), open("/proc/self/statm", "rb") as file:
        _, resident, shared = map(int, file.read().split()[:3])
        check_memory((resident - shared) * os.sysconf("SC_PAGE_SIZE"))


@cache
def _total_memory() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            sizes.append(int(file.read()))
    return min(sizes)
