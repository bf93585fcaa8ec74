"""The cases of `prism`, each with an empty cache, as the first run after installing has."""

import os
import tempfile
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.harness import Row
from benchmarks.prism import LARGE, cases_between, row


def rows() -> Iterator[Row]:
    for case in cases_between(LARGE, float("inf")):
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, XDG_CACHE_HOME=empty):
            yield row(case)
