"""Pictures in a page. One that cannot be drawn leaves a remark, and does not lose the page."""

import warnings
from collections.abc import Callable

from mdpc.base.diagnostics import MdpcError, SpecWarning
from mdpc.render.markup import Html, image, remark, tag
from mdpc.visualization.choosing import Picture


def figure(draw: Callable[[], Picture], description: str) -> Html:
    return attempt(lambda: tag("figure", image(draw().render("svg"), description)), description)


def attempt(make: Callable[[], Html], description: str) -> Html:
    try:
        return make()
    except MdpcError as error:
        first = error.diagnostics[0]
        message = f"{description} is left out: {first.message}"
        warnings.warn(
            SpecWarning(first._replace(message=message, severity="warning")), stacklevel=2
        )
        return remark("; ".join([message[0].upper() + message[1:], *first.notes[:1]]))
