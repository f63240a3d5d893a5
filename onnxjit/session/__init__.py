"""onnxruntime's InferenceSession, on a compiled function. `onnxjit.ort` has its other names."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxjit.compiler import compile, late, unpickle
from onnxjit.compiler.functions import from_stored
from onnxjit.compiler.options import Options, checked
from onnxjit.errors import OnnxJitError
from onnxjit.executable.file import Stored
from onnxjit.frontend.source import ModelSource, is_proto, loading, path_of, read
from onnxjit.function.callable import Function
from onnxjit.runtime.cpu.threads import MAX_THREADS
from onnxjit.runtime.outputs import listed
from onnxjit.scores import Scores
from onnxjit.session import errors
from onnxjit.session.binding import IOBinding
from onnxjit.session.descriptions import ModelMetadata as ModelMetadata
from onnxjit.session.descriptions import NodeArg as NodeArg
from onnxjit.session.options import RunOptions
from onnxjit.session.options import SessionOptions as SessionOptions
from onnxjit.session.providers import CPU, CUDA, Providers, first_usable
from onnxjit.session.values import OrtValue
from onnxjit.support.compiling import compiling
from onnxjit.support.recent import remember

MAX_FED = 8  # functions that are kept, one for each set of initializers that calls feed

_FOLDER = "session.model_external_initializers_file_folder_path"


class InferenceSession:
    """A compiled model with onnxruntime's methods."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Any] | None = None,
        **tuning: Any,
    ) -> None:
        """The first provider that works is used."""
        self._sess_options, self._model_path = (
            sess_options or SessionOptions(),
            path_of(path_or_bytes),
        )
        try:
            options = self._compile_options(providers, provider_options)
            self._open(_compiled(path_or_bytes, options, self._settings), options)
        except OnnxJitError as error:
            raise errors.translated(error) from error.__cause__
        if target := self._sess_options.optimized_model_filepath:
            from onnxjit.support.whole_file import whole_file

            with whole_file(Path(target)) as file:
                file.write(late.in_one_file(self._function.origin.model))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        try:
            places = [self._places[name] for name in output_names or ()]
        except KeyError as error:
            problem = f"The model has no output {error}. Its outputs are {list(self._places)}."
            raise errors.InvalidArgument(problem) from None
        if run_options is not None and run_options.terminate:
            raise errors.Fail("The run was not started, since its terminate flag is set.")
        if OrtValue in map(type, input_feed.values()):
            input_feed = {
                k: x.contents if type(x) is OrtValue else x for k, x in input_feed.items()
            }
        try:
            is_usual = self._names.issuperset(input_feed)
            function = (
                self._function if is_usual else self._fed(frozenset(input_feed) - self._names)
            )
            results = listed(function(input_feed))
        except OnnxJitError as error:
            raise errors.translated(error) from error.__cause__
        chosen = [results[place] for place in places] or results
        return [item.tolist() if type(item) is Scores else item for item in chosen]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return list(map(OrtValue, results))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not (names := list(iobinding.outputs)):
            raise errors.InvalidArgument("No output is bound. Call bind_output first.")
        iobinding.deliver(InferenceSession.run(self, names, iobinding.inputs, run_options))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(results, user_data, error)`, where no error is ""."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                with self._running:
                    results, problem = (
                        InferenceSession.run(self, output_names, feed, run_options),
                        "",
                    )
            except Exception as error:
                results, problem = [], str(error) or repr(error)
            callback(results, user_data, problem)

        threading.Thread(target=work, args=(dict(input_feed),), name="onnxjit run_async").start()

    def get_inputs(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._function.interface.declared_inputs))

    def get_outputs(self) -> list[NodeArg]:
        interface = self._function.interface
        return list(map(NodeArg.of, interface.declared_outputs, interface.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(map(NodeArg.of, self._function.interface.defaulted_inputs))

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.of(self._function.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        try:
            options = self._compile_options(providers, provider_options)
            if options.device != self._options.device:
                with compiling("reading the model"):
                    self._open(from_stored(self._function.origin.model, options), options)
        except OnnxJitError as error:
            raise errors.translated(error) from error.__cause__

    def enable_fallback(self) -> None:
        """A run never moves to another provider, whichever is called."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """No file is written, so there is no name to give. See `Function.profile`."""
        return ""

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return self._function.__reduce__()[1]

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        options = checked(Options(**state[1]["options"]))
        self._sess_options, self._model_path = SessionOptions(options.threads or 0), None
        names = [CPU] if options.device == "cpu" else [CUDA, CPU]
        self._provider_options = {name: dict[str, str]() for name in names}
        self._open(unpickle(*state), options)

    @property
    def _settings(self) -> SessionOptions:
        """onnxruntime's own class of options shows only its number of threads."""
        given = self._sess_options
        return given if isinstance(given, SessionOptions) else SessionOptions()

    def _compile_options(self, providers: Providers | None, own: Sequence[Any] | None) -> Options:
        settings = self._settings
        may_fall_back = settings.entries.get("session.disable_cpu_ep_fallback") != "1"
        providers = providers or list(settings.providers.items())
        device, self._provider_options = first_usable(providers, own, may_fall_back)
        threads = self._sess_options.intra_op_num_threads
        return checked(Options(device, min(threads, MAX_THREADS) if threads > 0 else None))

    def _open(self, function: Function, options: Options) -> None:
        self._function, self._options = function, options
        self._names = {port.name for port in function.inputs}
        self._places = {port.name: place for place, port in enumerate(function.outputs)}
        self._by_fed: dict[frozenset[str], Function] = {}
        self._running = threading.Semaphore(options.cores)  # each run has a workspace

    def _fed(self, names: frozenset[str]) -> Function:
        """The model with these initializers as inputs. Until then they are compiled in."""
        if unknown := names - {port.name for port in self._function.interface.defaulted_inputs}:
            known = [port.name for port in self._function.inputs]
            problem = (
                f"input {min(unknown, key=str)!r} is not in the model. The inputs are {known}."
            )
            raise errors.InvalidArgument(problem)
        if function := self._by_fed.get(names):
            return function
        with compiling("reading the model"):
            file, external = self._function.origin.model
            function = from_stored(
                Stored(late.edited(bytes(file), fed=names), external), self._options
            )
            return remember(self._by_fed, names, function, MAX_FED)


def _compiled(source: Any, options: Options, settings: SessionOptions) -> Function:
    folder = settings.entries.get(_FOLDER)
    if not (settings.weights or settings.files or settings.sizes or folder):
        return compile(source, device=options.device, threads=options.threads)
    with compiling("reading the model"):
        with loading(path := path_of(source)):
            file = source.SerializeToString() if is_proto(source) else read(source)
        file = late.edited(file, settings.weights, settings.files, settings.sizes)
        path = os.path.join(folder, os.path.basename(path or "model")) if folder else path
        return from_stored(Stored(file, {}), options, path)
