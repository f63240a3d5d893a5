import gc
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onnxjit
from onnxjit.support import compiling
from tests.support.models import normal, parse


def scaled(factor):
    return parse("(float[N, 3] x) => (y) { t = Tanh(x) y = Mul(t, k) }", k=np.float32(factor))


def test_many_threads_compile_at_once():
    x = normal(5, 3)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: onnxjit.compile(scaled(n % 3))(x), range(24)))
    for n, y in enumerate(results):
        np.testing.assert_allclose(y, np.tanh(x) * (n % 3), rtol=1e-5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_while_another_thread_compiles():
    started = threading.Event()

    def slow_compile():
        with compiling.compiling("waiting"):
            started.set()
            time.sleep(0.3)

    def work():
        with ThreadPoolExecutor(1) as pool:
            sys.exit(bool(pool.submit(onnxjit.compile, scaled(0)).result()(normal(1, 3)).any()))

    threading.Thread(target=slow_compile).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("is_terminal", "quiet_seconds", "shown"),
    [(True, 0, True), (True, 999, False), (False, 0, False)],
)
def test_only_a_long_compile_on_a_terminal_shows_progress(
    capsys, monkeypatch, is_terminal, quiet_seconds, shown
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(compiling, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(compiling, "TICK_SECONDS", 0.001)
    onnxjit.compile(scaled(7), cache=False)
    printed = capsys.readouterr()
    assert not printed.out
    if shown:
        assert "onnxjit: " in printed.err and printed.err.endswith("\r\x1b[K")
    else:
        assert not printed.err


@pytest.mark.parametrize(("young", "meanwhile"), [(700, 50_000), (10**6, 10**6), (0, 0)])
def test_collections_are_rarer_only_while_compiling(young, meanwhile):
    before = gc.get_threshold()
    gc.set_threshold(young)
    try:
        with pytest.raises(KeyError), compiling.compiling("outer"), compiling.compiling("inner"):
            assert gc.get_threshold()[0] == meanwhile
            raise KeyError
        assert gc.get_threshold() == (young, *before[1:])
    finally:
        gc.set_threshold(*before)
