from onnxjit.passes.rowwise import fuse_rowwise
from tests.support.models import normal, optimized, parse
from tests.support.passes import after, assert_prints, kinds

MODEL = "(float[N, 8] x) => (y) { s = ReduceSum(x, axes) y = Div(x, s) }"


def test_a_row_reduction_joins_its_reader():
    assert_prints(
        after(fuse_rowwise, parse(MODEL, axes=[1]), normal(3, 8)),
        """
        graph(%0: float32[N, 8]):
          %1: float32[N, 8] = rowwise_fusion(%0) over [N]
            stages: graph(%2: float32[N, 8]):
              %3: float32[N, 1] = reduce add over [8] { %2[i0, i2] }
              %4: float32[N, 8] = map { %2[i0, i1] / %3[i0, 0] }
              return %4
          return %1
        """,
    )


def test_a_column_reduction_does_not():
    assert kinds(after(fuse_rowwise, parse(MODEL, axes=[0]), normal(3, 8))) == ["Reduce", "Map"]


def test_nor_does_a_loop_that_reads_other_rows():
    model = parse(
        "(float[N, N] x) => (y) { s = ReduceSum<keepdims=0>(x, axes) y = Div(x, s) }", axes=[1]
    )
    assert kinds(after(fuse_rowwise, model, normal(4, 4))) == ["Reduce", "Map"]


def test_values_that_are_arranged_after_the_softmax_do_not_split_attention():
    model = parse("""(float[2, L, 4] q, float[2, 4, S] k, float[S, 2, 5] v) => (y) {
        s = MatMul(q, k) p = Softmax(s) t = Transpose<perm = [1, 0, 2]>(v) y = MatMul(p, t)
    }""")
    assert [node.op.mnemonic for node in optimized(model).nodes] == ["map", "rowwise_fusion"]
