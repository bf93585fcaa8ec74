"""Draws on the cells of a plane: colours, numbers and arrows."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Rectangle

from mdpc.native.kernels import Array
from mdpc.render.columns import shortened
from mdpc.render.grid import Axis, Plane
from mdpc.render.numbers import typeset
from mdpc.render.plots import palette
from mdpc.render.plots.figures import Style, wide_characters

# The least width of a cell, in points, that holds a number, and an arrow.
NUMBERED_CELL, ARROWED_CELL = 30, 14
_WIDEST, _TALLEST = 9.5, 5.2


class Canvas:
    """One map of a plane. `cell` is the width of a cell in points."""

    def __init__(self, axes: Axes, plane: Plane, inches: tuple[float, float]) -> None:
        self.axes, self.plane = axes, plane
        rows, columns = plane.position.shape
        self.cell = 72 * min(inches[0] / columns, inches[1] / rows)
        self._inks, self._width = np.empty(0), inches[0]
        axes.set_box_aspect(inches[1] / inches[0])
        axes.spines[:].set_visible(False)
        for side, axis, length in zip(
            (axes.yaxis, axes.xaxis), plane.axes, inches[::-1], strict=True
        ):
            set_ticks(side, axis, int(length * 2.2))
            side.set_tick_params(length=0)

    def paint(self, colours: Array) -> None:
        """`colours` is RGBA, of shape (rows, columns, 4)."""
        self.axes.imshow(colours, aspect="auto", interpolation="nearest")
        is_light = colours[..., :3] @ [0.299, 0.587, 0.114] > 0.5
        self._inks = np.where(is_light, palette.INK, "#FFFFFF")
        if self.cell >= ARROWED_CELL:
            rows, columns = self.plane.position.shape
            self.axes.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, "white", lw=0.6)
            self.axes.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, "white", lw=0.6)

    def shade(
        self, numbers: Array, blank: Array, colours: str, label: str, reach: float = 0
    ) -> None:
        """Colour by a number per state, with a bar. States marked `blank` are grey.

        The scale fits the numbers or, given a `reach`, runs from -reach to reach.
        """
        cells = np.ma.masked_invalid(self.plane.gather(np.where(blank, np.nan, numbers)))
        scale = Normalize(-reach, reach) if reach else Normalize()
        scale.autoscale_None(cells if cells.count() else [0, 1])
        self.add_bar(scale, colours, label)
        painted = colormaps[colours](scale(cells))
        painted[np.ma.getmaskarray(cells)] = to_rgba(palette.PALE_GREY)
        painted[self.plane.position < 0] = to_rgba("white")
        self.paint(painted)

    def add_bar(self, scale: Normalize, colours: str, label: str) -> None:
        beside = self.axes.inset_axes((1 + 0.15 / self._width, 0, 0.18 / self._width, 1))
        self.axes.figure.colorbar(ScalarMappable(scale, colours), cax=beside, label=label)
        beside.spines[:].set_visible(False)

    def write(self, texts: Sequence[str] | dict[int, str], share: float = 0.9) -> None:
        """A text per state, as large as lets the longest fill that share of a cell."""
        cells = [(r, c, texts[at]) for (r, c), at in np.ndenumerate(self.plane.position) if at >= 0]
        longest = max(len(text) + wide_characters(text) for *_, text in cells)
        size = min(16, 0.6 * self.cell, share * self.cell / (0.62 * max(longest, 1)))
        for row, column, text in cells:
            if text:
                ink = self._inks[row, column]
                self.axes.text(
                    column, row, text, ha="center", va="center_baseline", size=size, color=ink
                )

    def arrows(self, cells: Array, steps: Array, start: float, end: float) -> None:
        """An arrow in each of `cells`, along its row of `steps`; both have shape (arrows, 2).

        It runs from `start` to `end` cell widths off the centre. A step of zero is a dot.
        """
        moves = steps.any(axis=1)
        reach = steps[moves] * (end - start)
        tails = cells[moves] + steps[moves] * start
        heads_only = start > 0
        self.axes.quiver(
            *tails.T[::-1],
            *reach.T[::-1],
            color=self._inks[tuple(cells[moves].T)].tolist(),
            angles="xy",
            scale_units="xy",
            scale=1,
            units="x",
            width=(end - start) * (0.3 if heads_only else 0.13),
            headwidth=4,
            headlength=10 / 3,
            headaxislength=10 / 3,
        )
        still = cells[~moves] + [0.33 * heads_only, 0.33 * heads_only]
        inks = self._inks[tuple(cells[~moves].T)].tolist()
        self.axes.scatter(
            still[:, 1], still[:, 0], s=(self.cell / 9) ** 2, c=inks or None, linewidths=0
        )

    def cross(self, cells: Array, *, in_corner: bool) -> None:
        size = max(self.cell / (6 if in_corner else 2), 2)
        places, inks = cells + 0.33 * in_corner * np.array([-1, 1]), self._inks[tuple(cells.T)]
        look: Style = {"s": size**2, "linewidths": max(size / 5, 0.5), "c": inks.tolist() or None}
        self.axes.scatter(*places.T[::-1], marker="x", **look)

    def frame(self, position: int, colour: str) -> None:
        for row, column in np.argwhere(self.plane.position == position):
            corner, width = (column - 0.5, row - 0.5), min(3.5, max(1.5, self.cell / 14))
            box = Rectangle(corner, 1, 1, fill=False, ec=colour, lw=width, clip_on=False, zorder=3)
            self.axes.add_patch(box)


def set_ticks(side: PlotAxis, axis: Axis, most: int) -> None:
    """At round values of the variable. Places count from 0 along the axis."""
    values, most = axis.values, max(most, 2)
    most = most * 2 // max(2, len(str(max(values[0], values[-1]))))
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if len(values) <= most * step)
    low = -(-min(values[0], values[-1]) // step) * step
    places = [values.index(x) for x in range(low, max(values[0], values[-1]) + 1, step)]
    side.set_ticks(places, [shortened(x, 14) for x in axis.labels(places)])
    # Chinese is not read on its side.
    is_upright = len(axis.name) <= 3 and wide_characters(axis.name)
    look: Style = {"rotation": 0, "ha": "right"} if is_upright else {}
    side.set_label_text(shortened(axis.name), **look)


def size_of(plane: Plane, panels: int = 1) -> tuple[float, float]:
    """Of each map, in inches. Cells are square, unless that would leave only a sliver."""
    rows, columns = plane.position.shape
    widest = _WIDEST if panels == 1 else 4.6
    cell = min(widest / columns, _TALLEST / rows, 1.3)
    return max(cell * columns, 2.0), max(cell * rows, 1.3 * panels)


def cell_texts(numbers: Array, shown: Array, blank: Array) -> dict[int, str]:
    """All with the same decimals, and about three digits in the largest."""
    finite = numbers[shown][np.isfinite(numbers[shown])]
    largest = float(np.abs(finite).max(initial=0))
    decimals = max(0, 2 - max(math.floor(math.log10(largest or 1)), 0 if largest >= 0.1 else -9))
    decimals *= not np.allclose(finite, np.round(finite), rtol=0, atol=1e-9 * largest)

    def text(number: float) -> str:
        if math.isinf(number) or decimals > 4 or largest >= 1e5:
            return typeset(number, 2)
        return f"{number:z.{decimals}f}".replace("-", "−")

    return {at: "" if blank[at] else text(numbers[at]) for at in shown.tolist()}
