"""A sweep as a `Job`: all that a worker needs to solve any point, with the contents of files."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from mdpc import __version__
from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.base.files import PathLike, read_bytes, read_text, temporary_folder
from mdpc.io.data.files import DataFiles
from mdpc.io.loading import SPEC, front_end_of
from mdpc.io.policies import asks_for_a_solve
from mdpc.io.saving import save
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.check.data import names_a_file
from mdpc.lang.mdp.data import DATA_FUNCTIONS
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ConstDecl, ParamDecl, PolicyDecl, SyntaxTree
from mdpc.lang.parsing import building_trees
from mdpc.model.model import Model
from mdpc.sweeps.axes import Setting, canonical_text

_OBJECTIVE = ("discount", "horizon", "entropy")
_MOST_ANCHORS = 64
_STRING = re.compile(r'(?="([^"\n]+\.\w+|[\w/-]+)")')


class File(NamedTuple):
    name: str
    content: bytes

    @classmethod
    def read(cls, path: PathLike) -> "File":
        return cls(str(path), read_bytes(path, "TABLE_BYTES"))

    def __str__(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


class Text(NamedTuple):
    """A spec in mdpc's own language, with the data files that any point may read."""

    name: str
    text: str
    files: tuple[File, ...] = ()

    def data(self) -> DataFiles:
        return DataFiles(None, dict(self.files))


class Job(NamedTuple):
    """The part of a sweep that is the same at every point.

    `spec` and `policy` are strings if they name no file, like `gym:Taxi-v3`. `states` is None for
    every state, and `solver_options` go to the solver. `objective` holds those of the swept `names`
    that stand for the discount, the horizon or the weight of entropy.

    Points that differ only in `names[along]` make a line, along which work is reused. `anchors` are
    some of that name's values, in order, at which an interval of interpolation may end.
    """

    spec: Text | File | str
    settings: Settings
    property: str | int | None
    properties: File | None
    policy: File | str | None
    states: tuple[object, ...] | None
    solver_options: Mapping[str, Any]
    names: tuple[str, ...]
    objective: tuple[str, ...]
    along: int = 0
    anchors: tuple[Fraction, ...] = ()
    reuse: bool = True
    analyses: tuple[str, ...] = ()
    version: str = __version__

    def fingerprint(self) -> str:
        """A hash of all that decides a point's result, besides the point."""
        spec = self.spec.text if isinstance(self.spec, Text) else str(self.spec)
        parts = [spec, *self.settings[:3], self.property, str(self.properties), str(self.policy)]
        parts += [self.states, self.solver_options, self.version, *self.analyses]
        parts += [] if self.settings.entropy is None else [self.settings.entropy]
        # Results that were stored when solving ignored `observe` must not be resumed.
        parts += ["by observation"] * bool(re.search(r"(?m)(^|;)\s*observe\b", spec))
        parts += map(str, self.spec.files if isinstance(self.spec, Text) else ())
        return hashlib.sha256(canonical_text(parts).encode(errors="replace")).hexdigest()[:32]

    def settings_at(self, point: tuple[Setting, ...]) -> Settings:
        values = {name: x.for_spec for name, x in zip(self.names, point, strict=True)}
        objective = {name: values.pop(name) for name in self.objective}
        return self.settings._replace(values={**self.settings.values, **values}, **objective)


@contextmanager
def unpacked(*files: object) -> Iterator[dict[str, str]]:
    """Write those that are a `File` to a temporary folder, and map their names to the paths."""
    wanted = [file for file in files if isinstance(file, File)]
    if not wanted:
        yield {}
        return
    with temporary_folder() as folder:
        paths = {}
        for number, file in enumerate(wanted):
            paths[file.name] = os.path.join(folder, f"{number}-{Path(file.name).name[-50:]}")
            Path(paths[file.name]).write_bytes(file.content)
        yield paths


def plan(
    spec: PathLike | Model,
    axes: Mapping[str, Sequence[Setting]],
    settings: Settings,
    asked: str | int | None,
    properties: PathLike | None,
    policy: PathLike | None,
    states: str | int | Iterable[object],
    solver_options: Mapping[str, Any],
) -> Job:
    """Make the job, and refuse at once what would fail at every point."""
    for name in axes:
        if name in settings.values or (name in _OBJECTIVE and getattr(settings, name) is not None):
            raise SpecError(f"`{name}` is both set and swept; keep one of the two")
    source: Text | File | str
    if isinstance(spec, Model):
        source, settings = _of_model(spec, settings, axes)
    else:
        source = _of_path(os.fspath(spec), asked is not None or properties is not None)
    kinds, policies = _declared(source, [*axes, *settings.values])
    if isinstance(source, Text):
        values = [*settings.values.values(), *(x.value for axis in axes.values() for x in axis)]
        source = source._replace(files=_data_files(spec, source, values))
    # A graph is reused along a parameter, so the longest such axis makes the lines.
    lines = [(kinds.get(name) != "const", len(axis)) for name, axis in axes.items()]
    along = max(reversed(range(len(axes))), key=lambda nth: (lines[nth][1] > 3, *lines[nth]))
    return Job(
        source,
        settings,
        asked,
        None if properties is None else File.read(properties),
        _policy(policy, policies),
        None if states == "all" else (states,) if isinstance(states, str | int) else tuple(states),
        solver_options,
        tuple(axes),
        tuple(name for name in axes if name in _OBJECTIVE and name not in kinds),
        along,
        _anchors(list(axes.values())[along]),
    )


def parsed(spec: Text) -> SyntaxTree:
    with building_trees():
        return parse(read_source(spec.name, spec.text))


def _data_files(spec: PathLike | Model, source: Text, values: list[object]) -> tuple[File, ...]:
    """A path may be a constant that is set, so every string that names a file is taken for one."""
    loaded = spec.origin.data if isinstance(spec, Model) and isinstance(spec.origin, Spec) else None
    data = (
        copy(loaded) if isinstance(loaded, DataFiles) else DataFiles(os.path.dirname(source.name))
    )
    for value in values:
        # The value of a string constant may begin with `@`. A point reports a missing file.
        if isinstance(value, str | os.PathLike) and names_a_file(value):
            with suppress(SpecError):
                data.add_setting(value)
    if any(word in source.text for word in DATA_FUNCTIONS):
        texts = [source.text, *(canonical_text(x) for x in values if isinstance(x, list | tuple))]
        plain = [x.strip() for x in values if isinstance(x, str)]
        for name in [*plain, *(x for text in texts + plain for x in _STRING.findall(text))]:
            data.add_if_present(name.replace("\\\\", "\\"))
    return tuple(File(*pair) for pair in sorted(data.contents.items()))


def _of_path(path: str, has_property: bool) -> Text | File | str:
    front_end = front_end_of(path)
    if front_end is not None and front_end.prefix:
        return path
    if has_property or front_end not in (None, SPEC):
        return File.read(path)
    return Text(path, read_text(path))


def _of_model(model: Model, more: Settings, axes: Iterable[str]) -> tuple[Text | File, Settings]:
    """A model keeps the settings that it was loaded with, but for those given now."""
    if not isinstance(model.origin, Spec):
        if model.question is not None:
            raise SpecError("to sweep a PRISM model, give the path of its file and the property")
        with temporary_folder() as folder:
            save(model, path := os.path.join(folder, "model.npz"))
            return File.read(path)._replace(name="model.npz"), more
    values, discount, horizon, entropy = model.origin.settings
    replaced = {*axes}
    if "discount" in axes or more.discount is not None:
        replaced.add(getattr(model.objective.discount, "name", ""))
        discount = more.discount
    values = {name: value for name, value in values.items() if name not in replaced}
    horizon = horizon if more.horizon is None else more.horizon
    entropy = entropy if more.entropy is None else more.entropy
    source = model.origin.source
    return Text(*source), Settings({**values, **more.values}, discount, horizon, entropy)


def _declared(source: Text | File | str, names: list[str]) -> tuple[dict[str, str], list[str]]:
    """Whether each of a spec's names is a `const` or a `param`, and the names of its policies."""
    if not isinstance(source, Text):
        return {}, ["uniform"]
    tree = parsed(source)
    kinds = {
        x.name.text: "param" if isinstance(x, ParamDecl) else "const"
        for x in tree.find(ConstDecl, ParamDecl)
    }
    known = [*kinds, *_OBJECTIVE]
    for name in names:
        if name not in known:
            notes = (*suggest(name, known), f"those that can be swept are {listing(known)}")
            message = f"the spec has no constant or parameter `{name}`"
            raise SpecError(Diagnostic(message, notes=notes))
    return kinds, ["uniform", *(x.name.text for x in tree.find(PolicyDecl))]


def _policy(policy: object, known: list[str]) -> File | str | None:
    if policy is None or (isinstance(policy, str) and policy in known):
        return policy
    if asks_for_a_solve(known, policy):
        return str(policy)
    if not isinstance(policy, str | os.PathLike):
        raise SpecError("a sweep takes a policy by its name or as a file")
    if isinstance(policy, str) and policy.isidentifier() and not os.path.exists(policy):
        notes = (*suggest(policy, known), f"the policies are {listing(known)}")
        raise SpecError(Diagnostic(f"there is no policy called `{policy}`", notes=notes))
    return File.read(policy)


def _anchors(axis: Sequence[Setting]) -> tuple[Fraction, ...]:
    values = sorted(setting.value for setting in axis if setting.is_number)
    return tuple(sorted({*values[:2], *values[:: 1 + len(values) // _MOST_ANCHORS], *values[-2:]}))
