"""A model in a notebook and as a DataFrame. Showing a model does not solve it."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mdpc.explanation.html import equations_of
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.render.blocks import Figure, Remark, Section, Table
from mdpc.render.captions import describe
from mdpc.render.document import Document
from mdpc.render.frames import choice_rows, keyed, take
from mdpc.solvers.views.graph import fits_a_slide, whole_graph

_MOST_STATES, _MOST_ACTIONS = 5, 12


class ModelDocument(Document):
    def __init__(self, model: Model) -> None:
        self._model = model

    def sections(self) -> Iterator[Section]:
        model = self._model
        yield Section([Remark(describe(model))])
        if fits_a_slide(model):
            yield Section([Figure(partial(whole_graph, model), "the graph"), equations_of(model)])
        else:
            rows = [
                [model.states.name(at), ", ".join(map(str, model.available(at)[:_MOST_ACTIONS]))]
                for at in range(min(model.state_count, _MOST_STATES))
            ]
            yield Section([Table([["first states", "actions"], *rows])])

    def columns(self) -> Mapping[str, object]:
        """A row for each outcome. One that ends the episode has no next state."""
        model, (_, choices) = self._model, choice_rows(self._model)
        choices = choices[choices >= 0]
        outcomes = model.law.rows(choices)
        choices = choices[row_of_entries(outcomes.first)]
        successors = np.where(outcomes.ended, -1, outcomes.successor.astype(int))
        own = {
            "probability": outcomes.probability,
            "reward": outcomes.reward,
            "next_state": take(model.states.keys(np.arange(model.state_count)), successors, None),
        }
        return keyed(model, model.graph.owners()[choices], choices, own)
