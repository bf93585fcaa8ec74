"""Models that come as data, not as text: `gym:ID` and `.npz`."""

from mdpc.base.diagnostics import SpecError
from mdpc.io.archive import read_archive
from mdpc.io.gym import import_environment, make_environment
from mdpc.io.options import emit_warnings
from mdpc.lang.mdp.settings import Settings
from mdpc.model.model import Model


def import_model(name: str, settings: Settings) -> Model | str:
    """The model, or the text of the spec that an archive holds."""
    values, discount, horizon = settings
    if name.startswith("gym:"):
        env = make_environment(name.removeprefix("gym:"), values)
        return emit_warnings(import_environment(env, discount, horizon), stacklevel=4)
    found = read_archive(name, discount, horizon)
    if isinstance(found, Model) and values:
        raise SpecError(f"{name} holds only numbers, so it has no `{next(iter(values))}` to set")
    return found
