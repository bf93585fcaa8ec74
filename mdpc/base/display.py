"""Lets any layer's results show themselves in a notebook, though `reports` lies above them all."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


class Displayed:
    def _repr_html_(self) -> str | None:
        html: str | None = import_module("mdpc.visualization.notebook").as_html(self)
        return html


class Tabular:
    def to_dataframe(self) -> "pandas.DataFrame":
        """A tidy pandas table."""
        frame: Any = import_module("mdpc.visualization.frames").to_dataframe(self)
        return frame  # type: ignore[no-any-return]
