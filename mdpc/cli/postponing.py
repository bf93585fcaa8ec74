"""Puts off running the modules that libraries import but that a short job seldom uses.

Together they take longer to load than a small spec takes to solve. Each is imported as an empty
module, whose code runs when a name in it is first asked for.
"""

import sys
from _thread import RLock
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

POSTPONED = ("flint", "ipaddress", "pickle", "platform", "tempfile", "textwrap", "zipfile")
# flint would load its 40 extension modules for the sake of any one of these.
_FLINT_HOMES = {
    "ctx": "flint.pyflint",
    "fmpz_mpoly_ctx": "flint.types.fmpz_mpoly",
    **{name: f"flint.types.{name}" for name in ("arb", "fmpq", "fmpq_mat", "fmpz")},
}


def postpone_imports() -> None:
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in POSTPONED else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        run, lock, names = super().exec_module, RLock(), vars(module)
        is_pending = True

        def look_up(name: str) -> object:
            nonlocal is_pending
            if self.name == "flint" and name in _FLINT_HOMES:
                import_module(_FLINT_HOMES["ctx"])
                return names.setdefault(name, getattr(import_module(_FLINT_HOMES[name]), name))
            # `from module import …` asks every module whether it is a package.
            if name != "__path__":
                with lock:
                    if is_pending:
                        is_pending = False
                        run(module)
                        return getattr(module, name)
            if name not in names:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return names[name]

        names["__getattr__"] = look_up
