"""mdpc's own `.npz` format: a JSON header and plain arrays, as docs/formats.md lays out."""

import json
import zipfile
from collections.abc import Sequence
from functools import cached_property, partial
from typing import IO, Any, get_args

import numpy as np
from flint import fmpq, fmpz
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, MdpcError, SpecError, listing
from mdpc.base.files import PathLike
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import exact_text, simplify
from mdpc.io.arrays import from_arrays
from mdpc.io.floats import ImportedFloats, ProbabilityRows
from mdpc.io.listing import (
    ROUNDED,
    can_list_exactly,
    check_float_range,
    distinct_objects,
    float_outcomes,
    has_deterministic_rewards,
    is_listed_exactly,
    list_outcomes,
    lost_from_measures,
    model_of_outcomes,
    noises_of,
    rational,
)
from mdpc.io.options import read_objective, starting_in
from mdpc.io.sheets.documents import read_npz
from mdpc.model.dynamics import Policy
from mdpc.model.graph import INDEX, offsets, reduce_rows, row_of_entries
from mdpc.model.measures import Measure, Order, Requirement
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import Filter, Objective, Question, Threshold, objective_for
from mdpc.model.outcomes import NO_NOISE, Feature, Noise
from mdpc.model.states import Layout, StateSpace, Variable, sort_keys
from mdpc.native.kernels import Array

# Only a model with measures is written as version 2, which an older mdpc then refuses to read.
FORMAT, VERSION, LATEST_VERSION = "mdpc-model", 1, 2
_OPTIONS = ("state_indices", "action_indices", "start", "terminal", "final_reward")
_FLAGS = ("minimize", "must_end", "average")
_LARGEST_VALUE = 2**61


class ArchiveWriter:
    """Writes a model as named arrays. `spec` is its text, if it has one.

    Where arrays cannot hold the model exactly, the archive holds the spec too. Without a spec,
    `losses` says what they change.
    """

    def __init__(self, model: Model, spec: str | None) -> None:
        self._model, self._fractions = model, dict[str, int]()
        self._arrays: dict[str, Array] = {}
        self._header: dict[str, object] = {"format": FORMAT, "version": VERSION}
        self.losses: list[str] = []
        needs_spec = spec is not None and model.states.horizon is not None
        listing = list_outcomes(model) if can_list_exactly(model) and not needs_spec else None
        lost = lost_from_measures(model)
        self._is_exact = listing is not None and not listing.losses and not (lost and spec)
        self.holds_spec = spec is not None and not self._is_exact
        self._put_structure()
        if listing is not None and self._is_exact:
            self._put_branches(listing.first, listing.successor, listing.ended)
            self._put_numbers("probability", _shared(listing.probability))
            self._put_numbers("reward", _shared(listing.reward))
            self._put_law(listing.noises, listing.noise)
        elif spec is not None:
            graph, probability, reward = model.dynamics
            self._put_branches(
                graph.first_branch, graph.successor, graph.successor == graph.state_count
            )
            self._put_numbers("probability", probability)
            self._put_numbers("reward", reward)
            self._arrays["spec"] = _utf8_array(spec)
        else:
            table, losses = float_outcomes(model)
            self._put_branches(table.first, table.successor, table.ended)
            rewards = (
                table.reward[table.first[:-1]] if has_deterministic_rewards(table) else table.reward
            )
            self._arrays |= {"probability": table.probability, "reward": rewards}
            self._put_law(*noises_of(table))
            self.losses += [ROUNDED, *losses]
        self._put_measures()
        self.losses = list(dict.fromkeys([*self.losses, *lost]))

    def write(self, file: IO[bytes]) -> None:
        for name, array in self._arrays.items():
            if array.dtype == float and not (self.holds_spec or f"{name}_exact" in self._arrays):
                check_float_range(array)
        header = json.dumps(self._header, ensure_ascii=False)
        arrays = {
            "header": _utf8_array(header),
            **self._arrays,
            "fractions": _utf8_array(" ".join(self._fractions)),
        }
        # NumPy's own level takes five times as long, for little gain.
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)

    def _put_structure(self) -> None:
        model, question = self._model, self._model.question
        self._header |= model.objective.stored() | {
            "discount": exact_text(rational(model.objective.discount)),
            "rational": model.is_rational,
            "variables": [variable._asdict() for variable in model.states.layout.variables],
            "actions": model.actions,
        }
        if "entropy" in self._header:
            self._header["entropy"] = exact_text(rational(model.objective.entropy))
        if question is not None:
            limit = question.threshold and (
                question.threshold.order,
                exact_text(rational(question.threshold.bound)),
            )
            self._header["question"] = question._asdict() | {"threshold": limit}
        self._put_states("states", model.states.words)
        if len(model.states.numbered) > model.state_count:
            self._put_states("numbered_states", model.states.numbered)
        self._arrays |= {
            "first_choice": model.graph.first_choice,
            "action": model.action_of_choice,
            "start_state": model.start.graph.successor,
        }
        self._put_numbers("start_probability", model.start.probability)
        if model.final_reward is not None:
            self._put_numbers("final_reward", model.final_reward)

    def _put_measures(self) -> None:
        model = self._model
        if not model.measures:
            return
        self._header["version"] = LATEST_VERSION
        self._header["measures"] = {
            name: None if discount is None else exact_text(rational(discount))
            for name, (_, discount) in model.measures.items()
        }
        self._header["requirements"] = [
            (name, order, exact_text(rational(bound)))
            for name, order, bound, _ in model.requirements
        ]
        for number, measure in enumerate(model.measures.values()):
            self._put_numbers(f"measure{number}", measure.amount)

    def _put_branches(self, first: Array, successor: Array, ended: Array) -> None:
        self._arrays |= {"first_outcome": first, "successor": successor, "ended": ended}

    def _put_law(self, noises: Sequence[Noise], codes: Array) -> None:
        model = self._model
        self._put_states("left_states", model.law.left)
        if list(noises) not in ([], [NO_NOISE]):
            self._header["noises"] = [
                list(map(exact_text, [x.variance, *x.widths])) for x in noises
            ]
            self._arrays["noise"] = codes
        self._header["observed"] = [feature.variable._asdict() for feature in model.law.observed]
        for number, (_, values, levels) in enumerate(model.law.observed):
            self._arrays[f"observed{number}"] = values
            self._arrays |= {} if levels is None else {f"observed{number}_levels": levels}
        self._header["policies"] = list(model.policies)
        for number, name in enumerate(model.policies):
            first, choices, weights = model.named_policy(name)
            self._arrays |= {f"policy{number}_first": first, f"policy{number}_choice": choices}
            self._put_numbers(f"policy{number}_weight", weights)

    def _put_states(self, name: str, words: Array) -> None:
        self._arrays[name] = np.column_stack(self._model.states.layout.columns(words))

    def _put_numbers(self, name: str, numbers: Numbers) -> None:
        self._arrays[name] = numbers.rounded.values
        if self._is_exact and is_listed_exactly(numbers):
            known, (distinct, places) = self._fractions, distinct_objects(numbers.exact)
            codes = [known.setdefault(exact_text(x), len(known)) for x in distinct]
            self._arrays[f"{name}_exact"] = np.array(codes, np.uint32)[places]
        elif self._is_exact and ROUNDED not in self.losses:
            self.losses.append(ROUNDED)


def _shared(numbers: Array) -> Numbers:
    """Each distinct object is rounded only once."""
    distinct, places = distinct_objects(numbers)
    return Numbers.of(distinct).take(places)


def _utf8_array(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)


def read_archive(path: PathLike, discount: object = None, horizon: object = None) -> Model | str:
    """The model or, where the archive holds one, the spec that says it exactly.

    An archive of the user's own may hold `from_arrays`'s arguments instead.
    """
    arrays = read_npz(path)
    try:
        if "header" not in arrays:
            return _from_arguments(path, arrays, discount, horizon)
        archive = _ArchiveReader(arrays)
        _require(archive.header["format"] == FORMAT, "header")
        if (version := archive.header["version"]) not in (VERSION, LATEST_VERSION):
            raise SpecError(
                f"{path} has format version {version}; this mdpc reads up to {LATEST_VERSION}"
            )
        if "spec" in arrays:
            return archive.text("spec")
        return archive.model(discount, horizon)
    except MdpcError:
        raise
    except KeyError as error:
        raise SpecError(f"{path} is damaged: it lacks `{error.args[0]}`") from None
    except (ValueError, TypeError, IndexError, ArithmeticError, RecursionError) as error:
        raise SpecError(f"{path} is damaged: {error}") from None


def _from_arguments(
    path: PathLike, arrays: dict[str, Array], discount: object, horizon: object
) -> Model:
    given: dict[str, Any] = {name: array[()] for name, array in arrays.items()}
    unknown = given.keys() - {"P", "R", "discount", "horizon", "minimize", *_OPTIONS}
    if unknown or not {"P", "R"} <= given.keys():
        message = f"{path} is not a model: it holds {listing(arrays) or 'nothing'}"
        hint = "write one with `mdpc convert`, or save P, R and other arguments of `from_arrays`"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    overrides: dict[str, Any] = {"discount": discount, "horizon": horizon}
    return from_arrays(**given | {name: x for name, x in overrides.items() if x is not None})


def _require(condition: ArrayLike, name: str) -> None:
    if not np.all(condition):
        raise ValueError(f"`{name}` is not valid")


class _ArchiveReader:
    """Validates every array as it reads it, since an archive may have been edited."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._arrays = arrays
        self.header = json.loads(self.text("header"))

    def text(self, name: str) -> str:
        _require(
            self._arrays[name].dtype == np.uint8
            and self._arrays[name].size <= 10 * limits.SPEC_BYTES,
            name,
        )
        return self._arrays[name].tobytes().decode()

    def model(self, discount: object, horizon: object) -> Model:
        variables = [_variable(fields) for fields in self.header["variables"]]
        width = sum(variable.length or 1 for variable in variables)
        _require(
            width and self._arrays["states"].shape[1:] == (width,) and self._arrays["states"].size,
            "states",
        )
        layout = Layout(variables)
        words, left = self._states(layout, "states"), self._states(layout, "left_states")
        count, actions = len(words), self.header["actions"]
        _require(count and _are_distinct(np.concatenate([words, left])), "states")
        _require(
            set(map(type, actions)) in ({str}, {int}, set()) and len(set(actions)) == len(actions),
            "actions",
        )
        numbered = None
        if "numbered_states" in self._arrays:
            numbered = np.unique(
                np.concatenate([words, self._states(layout, "numbered_states")]), axis=0
            )
        first_choice = self._offsets("first_choice", count)
        action = self._places("action", first_choice[-1], len(actions))
        pairs = row_of_entries(first_choice).astype(np.int64) * len(actions) + action
        _require(_are_distinct(pairs[:, None]), "action")
        first = self._offsets("first_outcome", len(action))
        _require(np.diff(first) > 0, "first_outcome")
        size = int(first[-1])
        successor, ended = (
            self._places("successor", size, count + len(left)),
            self._places("ended", size, 2) > 0,
        )
        _require(ended | (successor < count), "successor")
        starts = self._places("start_state", self._arrays["start_state"].size, count)
        _require(len(starts), "start_state")
        model = model_of_outcomes(
            StateSpace(layout, words, numbered),
            actions,
            first_choice,
            action,
            starting_in(starts, self._probabilities("start_probability", offsets([len(starts)]))),
            self._objective(discount, horizon),
            first=first,
            probability=self._probabilities("probability", first),
            successor=successor,
            reward=self._numbers(
                "reward", size if self._arrays["reward"].size == size else len(action)
            ),
            ended=ended,
            noise=self._noise(size),
            left=left,
            observed=[
                self._feature(n, count + len(left)) for n in range(len(self.header["observed"]))
            ],
        )
        if "final_reward" in self._arrays:
            final = self._numbers("final_reward", count)
            _require(self.header["horizon"] is not None, "final_reward")
            _require(final.rounded.values[model.graph.is_terminal()] == 0, "final_reward")
            model = model.replace(final_reward=final)
        policies = {
            str(name): self._policy(n, model) for n, name in enumerate(self.header["policies"])
        }
        model = model.replace(policies={x: partial(policies.__getitem__, x) for x in policies})
        if "measures" in self.header:
            model = self._with_measures(model)
        if "question" in self.header:
            if discount is not None or horizon is not None:
                raise SpecError(
                    "this model holds a PRISM property, so it takes no discount or horizon"
                )
            model = model.replace(question=_question(self.header["question"]))
        return model

    def _with_measures(self, model: Model) -> Model:
        measures, requirements = {}, []
        _require(isinstance(self.header["measures"], dict), "measures")
        for number, (name, text) in enumerate(self.header["measures"].items()):
            discount = None if text is None else _fraction(text)
            _require(name.isidentifier() and (discount is None or 0 <= discount <= 1), "measures")
            amount = self._numbers(f"measure{number}", model.graph.choice_count)
            measures[name] = Measure(amount, discount)
        for name, order, bound in self.header["requirements"]:
            is_shared = name in measures and measures[name].discount is None
            _require(is_shared and order in get_args(Order), "requirements")
            requirements.append(Requirement(name, order, _fraction(bound)))
        return model.replace(measures=measures, requirements=requirements)

    def _objective(self, discount: object, horizon: object) -> Objective:
        header = self.header
        minimize, must_end, average = (header[name] for name in _FLAGS)
        _require(all(isinstance(header[name], bool) for name in _FLAGS), "header")
        _require(
            header["horizon"] is None
            or (type(header["horizon"]) is int and 1 <= header["horizon"] <= limits.HORIZON),
            "horizon",
        )
        stored = objective_for(
            _fraction(header["discount"]),
            header["horizon"],
            minimize=minimize,
            must_end=must_end,
            average=average,
        )
        _require(0 <= stored.discount <= 1, "discount")
        _require((entropy := _fraction(header.get("entropy", "0"))) >= 0, "entropy")
        if discount is None and horizon is None:
            return stored.with_entropy(entropy)
        given = read_objective(discount, horizon)
        return objective_for(
            stored.discount if discount is None else given.discount,
            stored.horizon if horizon is None else given.horizon,
            minimize=minimize,
        ).with_entropy(entropy)

    def _states(self, layout: Layout, name: str) -> Array:
        values = self._arrays[name]
        _require(values.dtype.kind == "i" and values.shape[1:] == (len(layout.slots),), name)
        for slot, column in zip(layout.slots, values.T, strict=True):
            _require((slot.variable.low <= column) & (column <= slot.variable.high), name)
        return layout.pack(values)

    def _places(self, name: str, size: int, limit: int) -> Array:
        array = self._arrays[name]
        _require(array.dtype.kind in "biu" and array.shape == (size,), name)
        _require(size == 0 or (array.min() >= 0 and int(array.max()) < limit), name)
        return array.astype(INDEX, copy=False)

    def _offsets(self, name: str, rows: int) -> Array:
        first = self._places(name, rows + 1, limits.BRANCHES)
        _require(first[0] == 0 and (first[1:] >= first[:-1]).all(), name)
        return first

    def _floats(self, name: str, size: int) -> Array:
        floats = self._arrays[name]
        _require(floats.dtype == np.float64 and floats.shape == (size,), name)
        # A fraction may be too large for a float.
        _require(f"{name}_exact" in self._arrays or np.isfinite(floats).all(), name)
        return floats

    @cached_property
    def _fractions(self) -> Numbers:
        return Numbers.of(map(_fraction, self.text("fractions").split()))

    def _numbers(self, name: str, size: int) -> Numbers:
        floats = self._floats(name, size)
        if f"{name}_exact" not in self._arrays:
            return self._as_stored(ImportedFloats(floats).numbers())
        numbers = self._fractions.take(self._places(f"{name}_exact", size, self._fractions.size))
        if not np.allclose(numbers.rounded.values, floats, rtol=1e-9, atol=1e-12):
            raise ValueError(
                f"`{name}` differs from `{name}_exact`; to use the floats, remove that"
            )
        return numbers

    def _probabilities(self, name: str, first: Array) -> Numbers:
        """Rows with no entries, as a policy has in terminal states, are passed over."""
        first, size = np.unique(first), int(first[-1])
        if f"{name}_exact" in self._arrays:
            numbers = self._numbers(name, size)
            _require(numbers.rounded.values > 0, name)
            _require(reduce_rows(np.add, numbers.exact, first, 0) == 1, name)
            return numbers
        floats = self._floats(name, size)
        _require(floats > 0, name)
        rows = ProbabilityRows.of(first, ImportedFloats(floats))
        return self._as_stored(rows.probabilities(f"row {{}} of `{name}`".format)[0])

    def _as_stored(self, numbers: Numbers) -> Numbers:
        """Floats that stood for irrational numbers have no exact answer to give."""
        numbers.is_rational = bool(self.header["rational"])
        return numbers

    def _noise(self, size: int) -> tuple[list[Noise], Array] | None:
        if "noise" not in self._arrays:
            return None
        spreads = [list(map(_fraction, texts)) for texts in self.header["noises"]]
        _require([x >= 0 for spread in spreads for x in spread], "noises")
        noises = [Noise(spread[0], tuple(spread[1:])) for spread in spreads]
        return noises, self._places("noise", size, len(noises))

    def _feature(self, number: int, size: int) -> Feature:
        variable, name = _variable(self.header["observed"][number]), f"observed{number}"
        values = self._arrays[name]
        _require(values.dtype.kind in "iu" and values.shape == (size,), name)
        _require((variable.low <= values) & (values <= variable.high), name)
        has_levels = f"{name}_levels" in self._arrays and variable.low == 0
        levels = self._floats(f"{name}_levels", variable.size) if has_levels else None
        return Feature(variable, values.astype(np.int64), levels)

    def _policy(self, number: int, model: Model) -> Policy:
        name, graph = f"policy{number}", model.graph
        first = self._offsets(f"{name}_first", graph.state_count)
        choices = self._places(f"{name}_choice", int(first[-1]), graph.choice_count)
        _require(graph.owners()[choices] == row_of_entries(first), name)
        _require((np.diff(first) == 0) == graph.is_terminal(), name)
        return Policy(first, choices, self._probabilities(f"{name}_weight", first))


def _are_distinct(rows: Array) -> bool:
    ordered = np.sort(sort_keys(rows))
    return bool((ordered[1:] != ordered[:-1]).all())


def _fraction(text: str) -> Number:
    _require(
        isinstance(text, str) and len(text) <= limits.NUMBER_BITS and text.isascii(), "fractions"
    )
    top, _, bottom = text.partition("/")
    return simplify(fmpq(fmpz(top), fmpz(bottom or "1")))


def _variable(fields: dict[str, Any]) -> Variable:
    name, low, high, labels, length = (fields[field] for field in Variable._fields)
    is_valid = (
        isinstance(name, str)
        and type(low) is type(high) is int
        and -_LARGEST_VALUE <= low <= high <= _LARGEST_VALUE
        and (length is None or (type(length) is int and 1 <= length <= limits.ARRAY_LENGTH))
        and (
            labels is None
            or (low == 0 and len(labels) == high + 1 and set(map(type, labels)) == {str})
        )
    )
    _require(is_valid, "variables")
    return Variable(name, low, high, labels and tuple(labels), length)


def _question(fields: dict[str, Any]) -> Question:
    limit = fields["threshold"]
    _require(fields["filter"] in get_args(Filter), "question")
    _require(limit is None or limit[0] in ("<", "<=", ">=", ">"), "question")
    threshold = limit and Threshold(limit[0], _fraction(limit[1]))
    flags = bool(fields["is_probability"]), bool(fields["is_endless"])
    return Question(str(fields["text"]), fields["filter"], threshold, *flags)
