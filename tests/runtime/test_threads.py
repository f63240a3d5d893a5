import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import onnxjit
from tests.support import forests, processes
from tests.support.models import chain, normal, parse

NETWORK = parse(
    "(float[N, 64] x) => (y) { a = MatMul(x, w) b = Softmax(a) y = MatMul(b, v) }",
    w=normal(64, 600),
    v=normal(600, 70),
)


def forest(leaves):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(300).tolist()
    trees = [
        forests.grow(rng, leaves, 64, ["LEQ"], values, lambda: {0: rng.integers(99) / 8})
        for _ in range(30)
    ]
    return chain([forests.regressor(trees)], normal(1, 64), "Y")


@pytest.mark.parametrize(
    "model", [NETWORK, forest(30), forest(400)], ids=["net", "swept", "walked"]
)
def test_results_do_not_depend_on_threads_or_callers(model):
    batches = [normal(rows, 64) for rows in (1, 49, 700, 5000)] * 10
    want = list(map(onnxjit.compile(model, threads=1), batches))
    for threads in 2, 5:
        with ThreadPoolExecutor(4) as callers:
            got = callers.map(onnxjit.compile(model, threads=threads), batches)
            assert all(map(np.array_equal, got, want))
    assert "onnxjit-4" in [thread.name for thread in threading.enumerate()]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_workers():
    function, x = onnxjit.compile(NETWORK, threads=2), normal(3000, 64)
    want = function(x)

    def work():
        sys.exit(not np.array_equal(function(x), want) or threading.active_count() != 2)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
@pytest.mark.parametrize("cores", [1, 2])
def test_the_default_is_the_cores_at_hand_and_small_work_starts_no_thread(tmp_path, cores):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    (tmp_path / "net.onnx").write_bytes(NETWORK.SerializeToString())
    script = f"""if True:
        import os, sys, threading, numpy, onnxjit
        os.sched_setaffinity(0, {allowed})
        function = onnxjit.compile(sys.argv[1])
        for rows in 1, 3000:
            function(numpy.ones((rows, 64)))
            print(threading.active_count())
    """
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "net.onnx"], timeout=120
    )
    assert printed.split() == [b"1", b"%d" % len(allowed)]


def test_idle_workers_sleep_and_do_not_block_exit():
    script = """
        import threading
        from tests.runtime.test_threads import NETWORK
        onnxjit.compile(NETWORK, threads=4)(normal(3000, 64))
        workers = [t for t in threading.enumerate() if t.name.startswith("onnxjit")]
        used = lambda: sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in workers)
        for _ in range(100):
            before = used()
            time.sleep(0.2)
            if used() == before:
                break
        print(len(workers), used() - before)
    """
    assert processes.run(script) == ["3", "0.0"]


def test_threads_that_cannot_start_only_cost_time():
    script = """
        import threading
        from tests.runtime.test_threads import NETWORK
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        x = normal(3000, 64)
        print(np.array_equal(*(onnxjit.compile(NETWORK, threads=n)(x) for n in (1, 4))))
    """
    assert processes.run(script) == ["True"]


def test_a_call_lets_other_threads_run_and_they_do_not_block_exit():
    script = """
        import threading
        from tests.runtime.test_threads import NETWORK
        function, x = onnxjit.compile(NETWORK, threads=1), normal(300, 64)
        function(x)
        sys.setswitchinterval(1e4)  # so that only a call hands the interpreter over
        def serve():
            while True:
                function(x)
        threading.Thread(target=serve, daemon=True).start()
        print(function(x).shape[0])
    """
    assert processes.run(script) == ["300"]
