"""From a Model to a file. A new format is a module in `writers` and a line in `WRITERS`."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Protocol

from mdpc.base.diagnostics import Diagnostic, SpecError, SpecWarning, listing, suggest
from mdpc.base.files import PathLike, replacing
from mdpc.io.archive import ArchiveWriter
from mdpc.io.graphs import GraphmlWriter
from mdpc.io.loading import as_model
from mdpc.io.writers.cassandra import CassandraWriter
from mdpc.io.writers.mdp import SpecWriter
from mdpc.io.writers.prism import PrismWriter
from mdpc.lang.mdp.spec import Spec
from mdpc.model.model import Model

# Writes a model, or the spec if one is given and the format can hold it. Returns what was lost.
Writer = Callable[[Model, Spec | None, IO[bytes]], list[str]]


class _LineWriter(Protocol):
    @property
    def losses(self) -> Iterable[str]: ...

    def lines(self) -> Iterable[str]: ...


def save(model: Model | PathLike, path: PathLike, *, flat: bool = False) -> None:
    """Write a model to a file, with a `SpecWarning` for all that the format cannot hold.

    Args:
        model: A model, or a path for `load`.
        path: Its extension picks the format: `.mdp`, `.npz`, `.prism`, `.pomdp` or `.graphml`.
        flat: List every state, even where the text of the model's spec could be kept.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mdpc.save("specs/invest.mdp", f"{folder}/copy.mdp")
        ...     mdpc.load(f"{folder}/copy.mdp").state_count
        2
    """
    model = as_model(model)
    write = WRITERS[format_of(path)]
    spec = model.origin if isinstance(model.origin, Spec) and not flat else None
    if flat or format_of(path) != ".mdp":
        model.require_finite("`convert --flat`" if flat else f"a {format_of(path)} file")
    with replacing(path) as file:
        notes = write(model, spec, file)
    for note in notes:
        warnings.warn(SpecWarning(Diagnostic(note, severity="note")), stacklevel=2)


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        notes = (*suggest(suffix, WRITERS), f"the formats are {listing(WRITERS)}")
        raise SpecError(Diagnostic(f"the extension of {path} names no format", notes=notes))
    return suffix


def writable_formats() -> str:
    """For help: "a .mdp, .npz, .prism, .pomdp or .graphml file"."""
    *others, last = WRITERS
    return f"a {', '.join(others)} or {last} file"


def _as_spec(model: Model, spec: Spec | None, file: IO[bytes]) -> list[str]:
    if spec is not None:
        file.write(spec.text_with_settings().encode())
        return []
    return _write_lines(SpecWriter(model), model, file)


def _as_archive(model: Model, spec: Spec | None, file: IO[bytes]) -> list[str]:
    writer = ArchiveWriter(model, None if spec is None else spec.text_with_settings())
    writer.write(file)
    if writer.holds_spec:
        return [
            "the arrays hold only floats and mean rewards, so mdpc loads the spec stored with them"
        ]
    return [*writer.losses, *_lost_from_spec(model)]


def _as_prism(model: Model, _: Spec | None, file: IO[bytes]) -> list[str]:
    model.objective.refuse_entropy("the PRISM language")
    model.refuse_hidden_state("writing a PRISM model")
    writer = PrismWriter(model)
    return [*_write_lines(writer, model, file), f"for the start value, check {writer.property}"]


def _by_lines(writer: Callable[[Model], _LineWriter]) -> Writer:
    return lambda model, _, file: _write_lines(writer(model), model, file)


def _write_lines(writer: _LineWriter, model: Model, file: IO[bytes]) -> list[str]:
    file.writelines(map(str.encode, writer.lines()))
    return [*writer.losses, *_lost_from_spec(model), *_lost_from_property(model)]


def _lost_from_spec(model: Model) -> Iterator[str]:
    if isinstance(spec := model.origin, Spec):
        if model.states.horizon:
            yield "the horizon is unrolled, so `step` becomes a variable of the state"
        if names := spec.parameters:
            yield f"parameters are fixed at their current values: {listing(names)}"
        if spec.claims:
            yield "`expect` lines are left out"


def _lost_from_property(model: Model) -> Iterator[str]:
    question = model.question
    if question is not None and (question.threshold or question.filter not in ("state", "avg")):
        yield "the property's threshold or filter is left out: the start value is the mean"


WRITERS: dict[str, Writer] = {
    ".mdp": _as_spec,
    ".npz": _as_archive,
    ".prism": _as_prism,
    ".pomdp": _by_lines(CassandraWriter),
    ".graphml": _by_lines(GraphmlWriter),
}
