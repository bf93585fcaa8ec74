"""What a caller may already know that saves a solver work. None of it has to be right."""

from typing import NamedTuple

from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Descent


class Leads(NamedTuple):
    """`values` are thought to be close."""

    values: Array | None = None
    descent: Descent | None = None


NO_LEADS = Leads()
