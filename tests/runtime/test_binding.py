from decimal import Decimal

import numpy as np
import pytest

import onnxjit
from tests.support.models import normal, parse

X = np.arange(12, dtype=np.float32).reshape(4, 3)


def negation(kind):
    operator = "Identity" if kind.startswith(("string", "seq")) else "Neg"
    return onnxjit.compile(parse(f"({kind} X) => (y) {{ y = {operator}(X) }}"))


@pytest.mark.parametrize(
    "given",
    [
        X.astype(np.float64),
        X.astype(">f4"),
        X.astype(np.uint8),
        X.astype(object),
        X.tolist(),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        X[::-1].copy()[::-1],
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 3),
        np.ma.array(X),
    ],
    ids=range(10),
)
def test_clear_conversions(given):
    function = negation("float[N, 3]")
    for x in X, given, given, X:  # whatever a call remembers must not mislead the next
        np.testing.assert_array_equal(function(x), -X, strict=True)


def test_a_vector_is_one_row_or_one_column():
    function = negation("float[N, 3]")
    assert function(X[1]).tolist() == function(X[1]).tolist() == [[-3, -4, -5]]
    assert negation("float[N, 1]")(X[1]).tolist() == [[-3], [-4], [-5]]


def test_a_masked_element_is_missing():
    np.testing.assert_array_equal(
        negation("float[N]")(np.ma.array([1, 2], mask=[0, 1])), [-1, np.nan]
    )


def test_a_layout_that_converted_once_is_still_checked():
    function = negation("int64[N]")
    assert function(np.array([2.0])) == [-2]
    with pytest.raises(onnxjit.InputError, match=r"holds 2\.5"):
        function(np.array([2.5]))


def test_whole_numbers_convert_to_integers():
    for given in [3.0, -1.0], np.int32([3, -1]):
        np.testing.assert_array_equal(negation("int64[N]")(given), np.int64([-3, 1]), strict=True)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("float[N, 8]", normal(2, 7), r"has 7 columns, but the model needs 8 \(shape \[N, 8\]\)"),
        ("float[1, 3]", X, "has 4 rows, but the model needs 1"),
        ("float[N, 3]", normal(2, 2, 3), "needs 2 dimensions"),
        ("float[N, 3]", [[1, 2, 3], [4]], "not a regular array"),
        ("float[N]", ["1.5"], "holds '1.5', but the model needs float32"),
        ("float[N]", [None], "holds None"),
        ("float[N]", [1j], "1j"),
        ("float[N]", np.ma.array(["1.5", "2"], mask=[0, 1]), "holds '1.5'"),
        ("float[N]", np.ma.array(np.zeros(2, "M8[D]"), mask=[0, 1]), "holds datetime"),
        ("string[N]", np.ma.array(["a", "b"], mask=[0, 1]), "holds nan"),
        ("int64[N]", [1, 2.5], "holds 2.5, but the model needs int64"),
        ("int64[N]", [np.nan], "holds nan"),
        ("int64[N]", [2.0**63], "holds 9.2"),
        ("int64[N]", [2**70], f"holds {2**70}"),
        ("int64[N]", [Decimal("NaN")], "does not fit int64"),
        ("float[N]", [Decimal("sNaN")], "sNaN"),
        ("seq(float)", np.array(1.0), "must be a list"),
        ("int32[N]", [2**31], f"holds {2**31}"),
        ("int8[N]", np.uint8([200]), "holds 200"),
    ],
)
def test_inputs_that_do_not_fit(kind, given, message):
    with pytest.raises(onnxjit.InputError, match=f"input 'X' .*{message}") as caught:
        negation(kind)(given)
    assert isinstance(caught.value, ValueError)


def test_a_conversion_that_outgrows_memory():
    with pytest.raises(onnxjit.InputError, match="too large to allocate"):
        negation("float[N, 3]")(np.broadcast_to(np.float64(1), (1 << 45, 3)))


def test_strings():
    function = onnxjit.compile(parse("(string[N] X) => (y) { y = Concat<axis=0>(X, X) }"))
    for given in ["a", "é"], np.array(["a", "é"]):
        assert function(given).tolist() == ["a", "é"] * 2
    with pytest.raises(onnxjit.InputError, match="holds 1, but the model needs strings"):
        function(np.array(["a", 1], object))


def test_ways_to_pass_several_inputs():
    function = onnxjit.compile(parse("(float[N] a, float[N] self) => (y) { y = Sub(a, self) }"))
    assert function([5], [3]) == function([5], self=[3]) == function({"self": [3], "a": [5]}) == [2]
    for inputs, named, message in [
        ([[1]], {}, "'self' is missing"),
        ([[1]] * 3, {}, "takes 2 inputs"),
        ([[1]], {"a": [1]}, "'a' was given twice"),
        ([[1], [1]], {"c": [1]}, "'c' is not in the model"),
    ]:
        with pytest.raises(onnxjit.InputError, match=message):
            function(*inputs, **named)
