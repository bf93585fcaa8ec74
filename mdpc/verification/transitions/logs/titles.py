"""What the columns of a log are called."""

from collections.abc import Collection

from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.io.sheets.sheet import Sheet, plain_name, quoted
from mdpc.model.model import Model

EXPECTED = "a log has state, action, reward, next_state, and terminated and truncated, or done"

OBSERVATIONS = ("observation", "observations", "obs")
INDICES = ("stateindex", "index")
_STATES = ("state", "states", *OBSERVATIONS, "s")


def _next(*names: str) -> tuple[str, ...]:
    forms = ("next{}", "{}'", "{}next", "new{}", "{}prime", "{}2")
    return tuple(form.format(name) for form in forms for name in names)


NAMES = {
    "state": _STATES,
    "next_state": (*_next(*_STATES), "successor"),
    "action": ("action", "actions", "act", "acts", "a"),
    "reward": ("reward", "rewards", "rew", "rews", "r", "cost", "costs"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals", "term"),
    "truncated": ("truncated", "truncation", "truncations", "timeout", "timeouts", "trunc"),
    "done": ("done", "dones", "d"),
    "episode": ("episode", "episodes", "episodeid", "ep"),
    "step": ("step", "steps", "timestep", "t"),
}
_KNOWN = {name for names in NAMES.values() for name in names}


def score(titles: list[str]) -> int:
    found = len(_KNOWN.intersection(map(plain_name, titles)))
    return found if found > 1 else 0


def state_columns(model: Model, sheet: Sheet) -> tuple[list[int], list[int], list[str]]:
    """The places of the state's and the next state's columns, and the variable in each, if any."""
    variables = [variable.name for variable in model.states.layout.variables]
    numbered = [
        [f"{name}{at}" for at in range(len(model.states.shape))] for name in ("state", "obs")
    ]
    for names in ([list(map(plain_name, variables))] if all(variables) else []) + numbered:
        now = [sheet.find([name, f"state{name}"]) for name in names]
        then = [sheet.find([*_next(name)[:-1], f"nextstate{name}"]) for name in names]
        if None not in (*now, *then) and len({*now, *then}) == 2 * len(names):
            places = [at for at in (*now, *then) if at is not None]
            return (
                places[: len(names)],
                places[len(names) :],
                [] if names in numbered else variables,
            )
    for name in INDICES:
        first, second = sheet.find([name]), sheet.find(_next(name))
        if first is not None and second is not None:
            return [first], [second], []
    return [required(sheet, "state")], [required(sheet, "next_state")], []


def optional(sheet: Sheet, role: str, taken: Collection[int] = ()) -> int | None:
    """A model's variable may have a name that is short for a role, such as `d` or `t`."""
    used = {sheet.names[at] for at in taken}
    return sheet.find(name for name in NAMES[role] if name not in used)


def required(sheet: Sheet, role: str, taken: Collection[int] = ()) -> int:
    if (place := optional(sheet, role, taken)) is None:
        raise missing(sheet, f"`{role}`")
    return place


def missing(sheet: Sheet, what: str) -> SpecError:
    titles = listing(quoted(title) for title in sheet.header if title)
    has = f"its columns are {titles}" if titles else "no line near its top names its columns"
    return SpecError(Diagnostic(f"no column {what} in {sheet.source}", notes=(has, EXPECTED)))
