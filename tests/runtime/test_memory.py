import gc
import tracemalloc

import numpy as np
import pytest

import onnxjit
from tests.support.models import normal, parse


@pytest.fixture
def held():
    """The bytes that Python and NumPy hold. Kernels allocate nothing."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def network(width):
    text = "(float[N, K] x) => (y) { a = MatMul(x, w) y = Softmax(a) }"
    return onnxjit.compile(parse(text.replace("K", str(width)), w=normal(width, width)), threads=1)


@pytest.fixture
def function():
    return network(16)


def test_many_calls_keep_nothing(function, held):
    x = normal(1, 16)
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
    function = network(1024)
    function(normal(1, 1024))
    assert held() > 4 << 20
    del function
    assert held() < 1 << 20
