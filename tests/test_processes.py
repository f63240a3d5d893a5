"""Processes that are set up oddly, or interrupted."""

import os
import shutil
import signal
import threading

import numba
import numpy as np
import pytest

import onnxjit
from onnxjit.support import compiling
from tests.support import processes
from tests.support.models import parse

needs_signals = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signals")


def test_from_a_zip_with_the_jit_disabled(tmp_path):
    archive = shutil.make_archive(tmp_path / "code", "zip", processes.ROOT, "onnxjit")
    script = """
        import numba
        assert ".zip" in onnxjit.__file__
        x, w = normal(4000, 64), normal(64, 64)
        f = onnxjit.compile(parse("(float[N, 64] x) => (y) { y = MatMul(x, w) }", w=w), threads=2)
        np.testing.assert_allclose(f(x), np.float64(x) @ w, atol=1e-4)

        codes = onnxjit.compile(parse('''(string[N] x) => (y) {
            y = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_int64s = [5, 7]>(x) }'''))
        print(*codes(["b", "c", "a"]))

        negate = onnxjit.compile(parse("(float[N] x) => (y) { y = Neg(x) }")).as_njit()
        caller = numba.njit(lambda x: negate(x))
        print(*caller(np.ones(2)), type(caller).__name__)
    """
    printed = processes.run(
        script,
        NUMBA_DISABLE_JIT=1,
        ONNXJIT_CACHE_DIR=tmp_path,
        PYTHONSAFEPATH=1,
        PYTHONPATH=os.pathsep.join([archive, str(processes.ROOT)]),
    )
    assert printed == ["7", "-1", "5", "-1.0", "-1.0", "function"]


@needs_signals
def test_ctrl_c_is_answered_at_once_and_breaks_no_later_compile():
    """Each interrupted function stays blocked until the caller has its KeyboardInterrupt."""
    script = """
        import signal, threading
        from llvmlite import binding
        from numba.core import base, typing
        from numba.core.typing import templates
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(owner, name, work, when=lambda *arguments: True):
            original, answered = getattr(owner, name), threading.Event()

            def hook(*arguments, **keywords):
                if when(*arguments):
                    setattr(owner, name, original)
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                    answered.wait()
                return original(*arguments, **keywords)

            setattr(owner, name, hook)
            try:
                work()
            except KeyboardInterrupt:
                print(name)
            answered.set()

        model = parse("(float[N] x) => (y) { y = Neg(x) }")
        build = lambda: onnxjit.compile(model, threads=1, cache=False)
        interrupt(templates, "infer_global", build)  # while the compiler is imported
        interrupt(binding, "parse_assembly", build)
        from onnxjit.codegen.cpu import emission, simd
        interrupt(emission.Emission, "run", build)
        f = build()
        negate = f.as_njit()
        registers_load = lambda context, function, kind: function is simd.load
        context = typing.context.BaseContext
        interrupt(context, "_insert_global", lambda: negate(np.ones(1, "f4")), registers_load)
        interrupt(base.BaseContext, "get_function", lambda: negate(np.ones(1)))
        print(*f([2]), *negate(np.ones(1)))
    """
    *places, called, jitted = processes.run(script)
    assert places == ["infer_global", "parse_assembly", "run", "_insert_global", "get_function"]
    assert (called, jitted) == ("-2.0", "-1.0")


@needs_signals
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_waits_for_work_that_outlasts_its_caller():
    begun, forking, done = threading.Event(), threading.Event(), []

    def work():
        begun.set()
        forking.wait()
        done.append(sum(range(1 << 22)))

    threading.Thread(target=compiling.uninterrupted, args=[work]).start()
    begun.wait()
    forking.set()
    if not (child := os.fork()):
        os._exit(len(done))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_work_is_done_though_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert compiling.uninterrupted(lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        compiling.uninterrupted(lambda: 1 / 0)


def test_a_model_compiles_while_numba_does():
    def predict(x):
        raise NotImplementedError

    @numba.extending.overload(predict)
    def implement(x):
        model = parse("(float[N] x) => (y) { y = Neg(x) }")
        negate = onnxjit.compile(model, threads=1).as_njit()
        return lambda x: negate(x)

    assert numba.njit(lambda x: predict(x))(np.ones(2, np.float32)).tolist() == [-1, -1]
