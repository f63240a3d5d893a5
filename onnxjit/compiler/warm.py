"""Keeps whole models in the cache, so that a warm `compile` is a hash and a `load`."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from onnxjit.compiler.artifact import Artifact
from onnxjit.compiler.options import Options
from onnxjit.errors import ModelError
from onnxjit.executable import file
from onnxjit.executable.file import Stored
from onnxjit.executable.processors import host_identity, host_level
from onnxjit.frontend.external import read_external
from onnxjit.ir.host.custom import Definitions
from onnxjit.support import cache, digests
from onnxjit.support.digests import digest, key_of

TOOLS = "llvmlite", "ml_dtypes", "numba", "onnx"


class Entry:
    """The place in the cache for one model, under all that its executables depend on."""

    def __init__(self, model: Stored, options: Options, definitions: Definitions) -> None:
        external = {key: digest(data) for key, data in model.external.items()}
        self._key = key_of(
            (digest(model.file), external),
            (options._replace(threads=options.cores), sorted(definitions)),
            (host_level(), host_identity()),
            (digests.build(), sys.version, np.__version__, list(map(_installed, TOOLS))),
        )
        self._options, self._beside = options, dict[str, str]()

    def read(self, name: str, path: str | None) -> Artifact | None:
        """The key cannot cover the files beside `path`, since only parsing the model names them."""
        with suppress(OSError, ValueError, ModelError):
            contents = self._contents()
            self._beside = beside = contents.facts["beside"]
            found = (path and digest(read_external(key, Path(path))) for key in beside)
            if contents.facts["key"] == self._key and list(found) == list(beside.values()):
                return Artifact.of(contents, name, self._options, {})
        return None

    def start(self, artifact: Artifact, beside: Iterable[str]) -> Artifact | None:
        """Writes a new entry, and gives the artifact again with its weights in that file."""
        self._beside = {key: digest(artifact.model.external[key]) for key in beside}
        if not self.write(artifact):
            return None
        with suppress(OSError, ModelError):
            contents = self._contents()
            if contents.facts["beside"] == self._beside:  # another process may have replaced it
                return Artifact.of(contents, artifact.name, self._options, {})
        return None

    def write(self, artifact: Artifact) -> bool:
        with suppress(OSError):
            contents = artifact.contents(key=self._key, beside=self._beside)
            with cache.created(self._key + cache.MODEL, sum(map(len, contents.blobs))) as entry:
                file.write(entry, contents)
            return True
        return False

    def _contents(self) -> file.Contents:
        with cache.opened(self._key + cache.MODEL) as entry:
            return file.read(entry)


def _installed(package: str) -> object:
    """Changes when a package is installed anew. Its version would take an import to ask for."""
    spec = importlib.util.find_spec(package)
    with suppress(OSError):
        status = os.stat(spec.origin if spec and spec.origin else os.devnull)
        return status.st_size, status.st_mtime_ns
    return None
