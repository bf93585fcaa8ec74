"""How a model gets its document, whose graph and equations come from layers above it.

`mdpc/__init__.py` is imported before any of its modules, and supplies `document_of`.
"""

from collections.abc import Callable

# As in `typing`, which the command must not import before it forks.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Protocol

    import pandas

    class View(Protocol):
        def html(self) -> str: ...

        def to_dataframe(self) -> pandas.DataFrame: ...


class Displayed:
    document_of: "ClassVar[Callable[[Any], View]]"

    def to_dataframe(self) -> "pandas.DataFrame":
        """A tidy pandas table."""
        return self.document_of().to_dataframe()

    def _repr_html_(self) -> str:
        return self.document_of().html()
