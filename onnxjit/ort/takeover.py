"""Makes `import onnxruntime` give `onnxjit.ort`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import machinery, metadata
from pathlib import Path
from typing import Any

_THEIRS, _OURS = "onnxruntime", "onnxjit.ort"


def install() -> None:
    """Call this before importing a library that uses onnxruntime, in each process."""
    ours = sys.modules[_OURS]
    if sys.modules.get(_THEIRS) is ours:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == _THEIRS]:
        del sys.modules[name]
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(f"{_OURS}."):
            sys.modules[_THEIRS + name.removeprefix(_OURS)] = module
    if real := machinery.PathFinder.find_spec(_THEIRS):
        # Its tools, such as the quantiser, are plain Python and stay importable.
        ours.__path__.extend(real.submodule_search_locations or ())
    sys.meta_path.append(_Finder())


class _Finder(metadata.DistributionFinder):
    """Answers libraries that ask which version of onnxruntime is installed, if none is."""

    def find_spec(self, *_: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if context is not None and context.name == _THEIRS:
            yield _Distribution()


class _Distribution(metadata.Distribution):
    """It has a name and a version, and no files."""

    def read_text(self, filename: str) -> str | None:
        version = sys.modules[_OURS].__version__
        return f"Name: {_THEIRS}\nVersion: {version}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(path)
