"""mdpc: a compiler and verifier for Markov decision processes.

Each name that is exported below is imported on first use, so importing the package costs nothing.
"""

from mdpc.base.display import Displayed
from mdpc.base.lazy import lazy_names

__version__ = "0.1.0"

# As in `typing`, which the command must not import before it forks.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from mdpc.api import evaluate as evaluate
    from mdpc.api import solve as solve
    from mdpc.base.diagnostics import InfeasibleError as InfeasibleError
    from mdpc.base.diagnostics import LimitError as LimitError
    from mdpc.base.diagnostics import SpecError as SpecError
    from mdpc.base.diagnostics import SpecWarning as SpecWarning
    from mdpc.base.limits import set_limits as set_limits
    from mdpc.claims.checker import check as check
    from mdpc.envs import make_env as make_env
    from mdpc.envs import make_vector_env as make_vector_env
    from mdpc.explanation.algorithms import bellman_expectation as bellman_expectation
    from mdpc.explanation.algorithms import bellman_optimality as bellman_optimality
    from mdpc.explanation.algorithms import discounted_return as discounted_return
    from mdpc.explanation.algorithms import policy_evaluation as policy_evaluation
    from mdpc.explanation.algorithms import policy_iteration as policy_iteration
    from mdpc.explanation.algorithms import value_iteration as value_iteration
    from mdpc.explanation.equations import equations as equations
    from mdpc.explanation.equations import matrix_form as matrix_form
    from mdpc.explanation.explanations import explain as explain
    from mdpc.io.arrays import from_arrays as from_arrays
    from mdpc.io.arrays import to_arrays as to_arrays
    from mdpc.io.graphs import to_networkx as to_networkx
    from mdpc.io.gym import from_gymnasium as from_gymnasium
    from mdpc.io.loading import load as load
    from mdpc.io.loading import parse as parse
    from mdpc.io.saving import save as save
    from mdpc.learning.learn import learn as learn
    from mdpc.model.model import Model as Model
    from mdpc.simulation.simulate import simulate as simulate
    from mdpc.solvers.solution import Solution as Solution
    from mdpc.sweeps.sweep import sweep as sweep
    from mdpc.verification.verify import verify as verify
    from mdpc.visualization import models
    from mdpc.visualization.show import show as show

__getattr__, __dir__ = lazy_names(__name__)


def _document_of(model: "Model") -> "models.ModelDocument":
    from mdpc.visualization import models

    return models.ModelDocument(model)


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Called by `%load_ext mdpc`, to add the cell magic `%%mdp`."""
    from mdpc.editor.magic import register

    register(shell)


Displayed.document_of = _document_of
