"""From a Model to a file, in the format that its extension names."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from mdpc.base.diagnostics import Diagnostic, SpecError, SpecWarning, listing, suggest
from mdpc.base.files import PathLike, replacing
from mdpc.io.archive import ArchiveWriter
from mdpc.io.graphs import GraphmlWriter
from mdpc.io.loading import as_model
from mdpc.io.writers.mdp import SpecWriter
from mdpc.io.writers.prism import PrismWriter
from mdpc.lang.mdp.lower import Spec
from mdpc.lang.mdp.rewriting import with_settings
from mdpc.model.model import Model


def save(model: Model | PathLike, path: PathLike, *, flat: bool = False) -> None:
    """Write a `.mdp`, `.npz`, `.prism` or `.graphml` file, with a warning for all that it loses.

    A model from a spec keeps its text in a `.mdp`, unless `flat` asks for every state to be listed.
    """
    model = as_model(model)
    write = _WRITERS[format_of(path)]
    spec = model.origin if isinstance(model.origin, Spec) and not flat else None
    with replacing(path) as file:
        notes = write(model, spec, file)
    for note in notes:
        warnings.warn(SpecWarning(Diagnostic(note, severity="note")), stacklevel=2)


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        notes = (*suggest(suffix, _WRITERS), f"the formats are {listing(_WRITERS)}")
        raise SpecError(Diagnostic(f"the extension of {path} names no format", notes=notes))
    return suffix


def _as_spec(model: Model, spec: Spec | None, file: IO[bytes]) -> list[str]:
    if spec is not None:
        file.write(with_settings(spec).encode())
        return []
    writer = SpecWriter(model)
    _write_lines(writer.lines(), file)
    return [*writer.losses, *_fixed(model), *_unasked(model)]


def _as_archive(model: Model, spec: Spec | None, file: IO[bytes]) -> list[str]:
    writer = ArchiveWriter(model, None if spec is None else with_settings(spec))
    writer.write(file)
    if writer.holds_spec:
        return [
            "the arrays hold only floats and mean rewards, so mdpc loads the spec stored with them"
        ]
    return [*writer.losses, *_fixed(model)]


def _as_prism(model: Model, _: Spec | None, file: IO[bytes]) -> list[str]:
    writer = PrismWriter(model)
    _write_lines(writer.lines(), file)
    asking = f"for the start value, check {writer.property}"
    return [*writer.losses, *_fixed(model), *_unasked(model), asking]


def _as_graph(model: Model, _: Spec | None, file: IO[bytes]) -> list[str]:
    writer = GraphmlWriter(model)
    _write_lines(writer.lines(), file)
    return [*writer.losses, *_fixed(model), *_unasked(model)]


def _write_lines(lines: Iterable[str], file: IO[bytes]) -> None:
    file.writelines(map(str.encode, lines))


def _fixed(model: Model) -> Iterator[str]:
    """What an explored model no longer has of its spec."""
    if isinstance(spec := model.origin, Spec):
        if names := spec.names.parameters:
            yield f"parameters are fixed at their current values: {listing(names)}"
        if spec.claims:
            yield "`expect` lines are left out"


def _unasked(model: Model) -> Iterator[str]:
    question = model.question
    if question is not None and (question.threshold or question.filter not in ("state", "avg")):
        yield "the property's threshold or filter is left out: the start value is the mean"


_WRITERS: dict[str, Callable[[Model, Spec | None, IO[bytes]], list[str]]] = {
    ".mdp": _as_spec,
    ".npz": _as_archive,
    ".prism": _as_prism,
    ".graphml": _as_graph,
}
