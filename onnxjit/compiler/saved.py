"""`load` and `build`: the two ends of a saved model."""

from __future__ import annotations

import os

from onnxjit.compiler import late
from onnxjit.compiler.artifact import Artifact
from onnxjit.compiler.functions import assembled, compiled, from_stored
from onnxjit.compiler.options import Options, checked
from onnxjit.compiler.origin import Origin
from onnxjit.errors import InputError, ModelError, UnsupportedError
from onnxjit.executable import file
from onnxjit.frontend.source import ModelSource, loading
from onnxjit.function.callable import Function
from onnxjit.ir.host.custom import DEFINITIONS, Definitions
from onnxjit.runtime.program import BreakStage, Variants
from onnxjit.support.compiling import compiling


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Function:
    """Opens what `Function.save` or `onnxjit build` wrote. Trust it as you would a program.

    If its machine code is for a better processor or another version of onnxjit, the model that
    it holds is compiled.

    Args:
        path: The file. To replace it while it is in use, rename another over it.
        threads: The most threads that a call uses. None is what the model was compiled with.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved model, not {type(path).__name__}.")
    name = os.fspath(path)
    with loading(name):
        try:
            with open(name, "rb") as source:
                contents = file.read(source)
        except (OSError, ValueError) as error:
            raise ModelError(str(error)) from error
        definitions = _definitions(contents.facts["custom"])
    options = Options(**contents.facts["options"])
    options = checked(options if threads is None else options._replace(threads=threads))
    if artifact := Artifact.of(contents, name, options, definitions):
        function = assembled(artifact)
        for executable in artifact.later:
            function.variants.add(executable)
        _restore_rests(function.variants, artifact)
        return function
    with compiling("reading the model"):
        return from_stored(contents.model, options, definitions=definitions)


def build(
    model: ModelSource, path: str | os.PathLike[str], options: Options, cpu: str | None = None
) -> None:
    """Compiles and saves. Nothing runs, so `cpu` may name a better processor than this one."""
    with compiling("reading the model"):
        artifact = compiled(late.load(model), checked(options), DEFINITIONS, cpu)
        Origin(artifact, None).save(path)


def _definitions(keys: list[list[str]]) -> Definitions:
    for domain, name in keys:
        if (domain, name) not in DEFINITIONS:
            raise UnsupportedError(
                f"it needs the custom operator {name!r} of domain {domain!r}. "
                "Define that with onnxjit.custom_op first."
            )
    return {(domain, name): DEFINITIONS[domain, name] for domain, name in keys}


def _restore_rests(variants: Variants, artifact: Artifact) -> None:
    for _, program in variants.known:
        for stage in program.walk():  # which goes on into what is added
            if isinstance(stage, BreakStage):
                for executable in artifact.variants(stage.step.point):
                    stage.rest.add(executable)
