from onnxjit.passes.elementwise import fuse_elementwise
from tests.support.models import normal, parse
from tests.support.passes import after, assert_prints, kinds


def test_a_diamond_becomes_one_loop():
    model = parse("(float[N] x) => (y) { e = Neg(x) s = Sigmoid(e) y = Mul(e, s) }")
    assert_prints(
        after(fuse_elementwise, model, normal(5)),
        """
        graph(%0: float32[N]):
          %1: float32[N] = map { t0 = neg(%0[i0]); t0 * sigmoid(t0) }
          return %1
        """,
    )


def test_views_and_splitting_reshapes_fuse_into_a_reduction():
    model = parse(
        """(float[N, 6] x) => (y) {
            e = Exp(x) r = Reshape(e, shape) t = Transpose<perm=[0, 2, 1]>(r)
            y = ReduceMax<keepdims=0>(t, axes)
        }""",
        shape=[0, 2, 3],
        axes=[2],
    )
    assert_prints(
        after(fuse_elementwise, model, normal(5, 6)),
        """
        graph(%0: float32[N, 6]):
          %1: float32[N, 3] = reduce max over [2] { exp(%0[i0, i1 + 3 * i2]) }
          return %1
        """,
    )


def test_work_is_never_repeated():
    broadcast = parse("(float[N, 6] x, float[6] b) => (y) { e = Exp(b) y = Add(x, e) }")
    assert kinds(after(fuse_elementwise, broadcast, normal(5, 6), normal(6))) == ["Map"] * 2
    shared = parse("(float[N] x) => (y, z) { e = Exp(x) y = Neg(e) z = Abs(e) }")
    assert kinds(after(fuse_elementwise, shared, normal(5))) == ["Map"] * 3


def test_a_long_chain_is_cut_into_bounded_loops():
    nodes = " ".join(f"x{n + 1} = Sin(x{n})" for n in range(1200))
    graph = after(fuse_elementwise, parse(f"(float[N] x0) => (x1200) {{ {nodes} }}"), normal(5))
    assert 2 < len(graph.nodes) < 12
