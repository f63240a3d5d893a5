from tests.support.models import lowered, parse
from tests.support.passes import assert_prints


def test_sizes_found_at_run_time():
    assert_prints(
        lowered(parse("(bool[N] x) => (y) { y = NonZero(x) }")),
        """
        graph(%0: bool[N]):
          %1: int64[N] = map { int64(%0[i0]) }
          %2: int64[] = reduce add over [N] { %1[i0] }
          bind_size(%2) count1
          %3: int64[count1] = non_zero(%0)
          %4: int64[1, count1] = reshape(%3)
          return %4
        """,
    )


def test_regions_and_shared_parts():
    model = parse("""(int64 n, float[N] x) => (y) {
        y = Loop(n, , x) <body = b (i, go, a) => (more, c) { more = Identity(go) c = Pow(a, four) }>
    }""", four=4)  # fmt: skip
    assert_prints(
        lowered(model),
        """
        graph(%0: int64[], %1: float32[N]):
          %2: float32[N] = loop(%0, <True>, %1)
            body: graph(%3: int64[], %4: bool[], %5: float32[N]):
              %6: float32[N] = map { t0 = %5[i0] * %5[i0]; t0 * t0 }
              return %4, %6
          return %2
        """,
    )
