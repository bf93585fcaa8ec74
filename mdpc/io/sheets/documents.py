"""Opens a data file as what it holds: arrays, JSON or a sheet. Nothing is ever unpickled."""

import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, MdpcError, SpecError
from mdpc.base.files import PathLike, read_text, reading
from mdpc.io.sheets.delimited import HeaderScore, parse_sheet
from mdpc.io.sheets.sheet import quoted
from mdpc.native.kernels import Array

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_UNREAD = {
    **dict.fromkeys([".pkl", ".pickle", ".pt", ".pth"], "a pickle, which could run code"),
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "a workbook"),
    **dict.fromkeys([".parquet", ".feather", ".h5", ".mat", ".gz", ".zip"], "a binary file"),
}
_NOT_SPACE = re.compile(r"\S")
_DAMAGE = (
    *(ValueError, EOFError, TypeError, OverflowError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError),
)


def read_document(path: PathLike, score: HeaderScore) -> Any:
    """An array, a dict of arrays, a JSON value (a list, from JSON Lines) or a Sheet."""
    suffix = check_suffix(path)
    if suffix == ".npz":
        return read_npz(path)
    if suffix == ".npy":
        with _reading_arrays(path) as file:
            return _read_array(file, str(path), min(Path(path).stat().st_size, limits.TABLE_BYTES))
    text = read_text(path, "TABLE_BYTES")
    if suffix in _JSON_SUFFIXES or (suffix != ".csv" and text[:200].lstrip()[:1] in ("{", "[")):
        return parse_json(str(path), text)
    return parse_sheet(str(path), text, score)


def check_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) in _UNREAD:
        raise SpecError(f"{path} is {_UNREAD[suffix]}; save the data as CSV, JSON or .npy")
    return suffix


def parse_array(name: str, content: bytes) -> Array:
    with _reporting_damage(name):
        return _read_array(io.BytesIO(content), name, len(content))


def read_npz(path: PathLike) -> dict[str, Array]:
    with _reading_arrays(path) as file, zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if (size := sum(member.file_size for member in members)) > limits.TABLE_BYTES:
            limit = f"the limit of {limits.TABLE_BYTES:,}"
            raise LimitError(
                f"{path} unpacks to {size:,} bytes, which is over {limit}", limit="TABLE_BYTES"
            )
        arrays = {}
        for member in members:
            # Other methods unpack a whole block at once, whatever size the archive declares.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is compressed in a way that NumPy does not write")
            with archive.open(member) as content:
                name = member.filename.removesuffix(".npy")
                arrays[name] = _read_array(content, f"{quoted(name)} in {path}", member.file_size)
        return arrays


@contextmanager
def _reading_arrays(path: PathLike) -> Iterator[IO[bytes]]:
    with reading(path) as file, _reporting_damage(path):
        yield file


@contextmanager
def _reporting_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except MdpcError:
        raise
    except _DAMAGE as error:
        raise SpecError(f"{path} is damaged, or is not a NumPy file: {error}") from None


def _read_array(file: IO[bytes], name: str, most_bytes: int) -> Array:
    """NumPy allocates whatever a header asks for, so the header is checked first."""
    is_first_version = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (
        npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    )(file)
    if dtype.hasobject:
        raise SpecError(f"{name} holds pickled objects, which could run code; save plain numbers")
    size = math.prod(max(1, length) for length in shape) * max(1, dtype.itemsize)
    if size > limits.TABLE_BYTES:
        raise LimitError(
            f"{name} takes {size:,} bytes, over the limit of {limits.TABLE_BYTES:,}",
            limit="TABLE_BYTES",
        )
    if size > most_bytes and 0 not in shape:
        raise SpecError(f"{name} is cut short: its shape {shape} needs {size:,} bytes")
    file.seek(0)
    return np.asarray(npy.read_array(file, allow_pickle=False))


def parse_json(source: str, text: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            twice = next(key for key, following in pairwise(keys) if key == following)
            raise SpecError(f"{source}: the key {quoted(twice)} appears twice in one object")
        return fields

    decoder, values, at = json.JSONDecoder(object_pairs_hook=unique), [], 0
    try:
        while start := _NOT_SPACE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except SpecError:
        raise
    except json.JSONDecodeError as error:
        place = f"{source}:{error.lineno}:{error.colno}"
        raise SpecError(f"{place}: this is not valid JSON: {error.msg.lower()}") from None
    except (RecursionError, ValueError):
        raise SpecError(f"{source} is nested too deeply, or holds too long a number") from None
    if not values:
        raise SpecError(f"{source} is empty")
    is_lines = len(values) > 1 or source.lower().endswith(_JSON_SUFFIXES[1:])
    return values if is_lines else _from_split_frame(source, values[0])


def _from_split_frame(source: str, value: object) -> object:
    """Converts a frame that pandas wrote with orient="split" to its default form, by column."""
    if not isinstance(value, dict) or value.keys() - {"index"} != {"columns", "data"}:
        return value
    try:
        rows = value.get("index", range(len(value["data"])))
        columns = zip(map(str, value["columns"]), zip(*value["data"], strict=True), strict=True)
        frame = {title: dict(zip(map(str, rows), cells, strict=True)) for title, cells in columns}
    except (TypeError, ValueError):
        return value
    if len(frame) < len(value["columns"]):
        raise SpecError(f"{source} has two columns of the same name")
    # A joined frame repeats its index.
    if any(len(cells) < len(rows) for cells in frame.values()):
        return [dict(zip(frame, row, strict=True)) for row in value["data"]]
    return frame
