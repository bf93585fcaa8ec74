"""A model as named arrays, and those as an archive."""

import json
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from mdpc.base.numbers.numerals import exact_text
from mdpc.io.archive import FORMAT, VERSION
from mdpc.io.listing import (
    ROUNDED,
    can_list_exactly,
    float_outcomes,
    is_listed_exactly,
    list_outcomes,
    noises_of,
    pays_means,
    rational,
)
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.outcomes import NO_NOISE
from mdpc.native.kernels import Array


class ArchiveWriter:
    """`spec` is the model's text, if it has one. The archive holds that too where arrays cannot do
    the model justice; otherwise `losses` says what they change."""

    def __init__(self, model: Model, spec: str | None) -> None:
        self._model, self._fractions = model, dict[str, int]()
        self._arrays: dict[str, Array] = {}
        self._header: dict[str, Any] = {"format": FORMAT, "version": VERSION}
        self.losses: list[str] = []
        listing = list_outcomes(model) if can_list_exactly(model) else None
        self._is_exact = listing is not None and not listing.losses
        self.holds_spec = spec is not None and not self._is_exact
        self._put_frame()
        if listing is not None and self._is_exact:
            self._put_branches(listing.first, listing.successor, listing.ended)
            self._put_numbers("probability", Numbers.of(listing.probability))
            self._put_numbers("reward", Numbers.of(listing.reward))
            self._put_law(listing.noises, listing.noise)
        elif spec is not None:
            graph, probability, reward = model.dynamics
            self._put_branches(
                graph.first_branch, graph.successor, graph.successor == graph.state_count
            )
            self._put_numbers("probability", probability)
            self._put_numbers("reward", reward)
            self._arrays["spec"] = _text(spec)
        else:
            table, losses = float_outcomes(model)
            self._put_branches(table.first, table.successor, table.ended)
            rewards = table.reward[table.first[:-1]] if pays_means(table) else table.reward
            self._arrays |= {"probability": table.probability, "reward": rewards}
            self._put_law(*noises_of(table))
            self.losses += [ROUNDED, *losses]

    def write(self, file: IO[bytes]) -> None:
        header = json.dumps(self._header, ensure_ascii=False)
        arrays = {
            "header": _text(header),
            **self._arrays,
            "fractions": _text(" ".join(self._fractions)),
        }
        # NumPy's own level takes five times as long, for little gain.
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array(member, array, allow_pickle=False)

    def _put_frame(self) -> None:
        model, question = self._model, self._model.question
        self._header |= {**model.objective.stored()} | {
            "discount": exact_text(rational(model.objective.discount)),
            "rational": model.is_rational,
            "variables": [variable._asdict() for variable in model.states.layout.variables],
            "actions": model.actions,
        }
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

    def _put_branches(self, first: Array, successor: Array, ended: Array) -> None:
        self._arrays |= {"first_outcome": first, "successor": successor, "ended": ended}

    def _put_law(self, noises: Any, codes: Array) -> None:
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
            known = self._fractions
            places = [known.setdefault(exact_text(x), len(known)) for x in numbers.exact]
            self._arrays[f"{name}_exact"] = np.array(places, np.uint32)
        elif self._is_exact and ROUNDED not in self.losses:
            self.losses.append(ROUNDED)


def _text(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)
