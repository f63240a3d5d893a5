import gc
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import onnxjit
from tests.support.models import normal, parse

TEXT = "(float[N, K] x) => (y) { a = MatMul(x, w) y = Softmax(a) }"


@pytest.fixture
def held():
    """The bytes that Python and NumPy hold. Kernels allocate nothing."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def network(width, **options):
    return onnxjit.compile(
        parse(TEXT.replace("K", str(width)), w=normal(width, width)), threads=1, **options
    )


@pytest.fixture
def function():
    return network(16)


def test_many_calls_keep_nothing(function, held):
    x = normal(1, 16)
    for _ in range(3000):  # until Python's list of free tuples is full
        function(x)
    before = held()
    for _ in range(100_000):
        function(x)
    assert held() - before < 10_000


def test_many_shapes_keep_no_more_than_a_few(function, held):
    x, marks = np.zeros((2000, 16), np.float32), []
    for rows in range(2000, 0, -1):
        function(x[:rows])
        if rows in (1500, 1):
            gc.collect()
            marks.append(held())
    assert marks[1] < marks[0] + 100_000


def test_dropping_a_function_frees_its_weights_at_once(request):
    network(1024)(normal(1, 1024))  # so that its kernels are loaded
    held = request.getfixturevalue("held")
    request.addfinalizer(gc.enable)
    gc.disable()
    function = network(1024, cache=False)
    function(normal(1, 1024))
    assert held() > 4 << 20
    del function
    assert held() < 1 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_weights_lie_in_the_cache_and_are_unmapped_with_their_function(request):
    network(1000)(normal(1, 1000))
    held = request.getfixturevalue("held")
    request.addfinalizer(gc.enable)
    gc.collect()
    gc.disable()

    def mappings():
        return Path("/proc/self/maps").read_text().count(".model")

    before, model = mappings(), parse(TEXT.replace("K", "1000"), w=normal(1000, 1000, seed=1))
    function = onnxjit.compile(model, threads=1)
    gc.collect()  # of what compiling left
    assert held() < 1 << 20 and mappings() == before + 1
    del function
    assert mappings() == before


def test_variants_share_their_weights(request):
    model = parse("(float[] x) => (y) { y = MatMul(x, w) }", w=normal(512, 512))
    function = onnxjit.compile(model, threads=1, cache=False)
    function(normal(9, 512))
    held = request.getfixturevalue("held")
    function(normal(2, 9, 512))
    gc.collect()
    assert function.explain().count("kernel ") == 2 and held() < 512 * 512 * 4 / 2
