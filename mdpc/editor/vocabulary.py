"""The words that the language itself provides, from the grammar's and the checker's tables."""

from mdpc.lang.mdp.check.calls import BUILT_IN_FUNCTIONS, PARAMETER_NAMES
from mdpc.lang.mdp.check.expressions import BUILT_IN_VALUES
from mdpc.lang.parsing import load_grammar

KEYWORDS = load_grammar("mdp")[1].keywords
# The checker knows those that are added here by their place, and not from a table.
FUNCTIONS = frozenset([*BUILT_IN_FUNCTIONS, "total"])
VALUES = frozenset([*BUILT_IN_VALUES, "inf", "real", "step", "uniform"])


def signature(name: str) -> str:
    """A built-in name, with its parameters if it is a function."""
    if name not in FUNCTIONS:
        return name
    return f"{name}({', '.join(PARAMETER_NAMES.get(name, '…'))})"
