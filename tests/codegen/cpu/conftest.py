"""Every test here runs for this processor, and for each lesser one whose code it can run."""

import pytest

from onnxjit.codegen.cpu import jit
from onnxjit.codegen.cpu.targets import describe

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512dq,+avx512vl"

HOST = jit.host_target()
TARGETS = {"host": HOST, "generic": describe(HOST.triple, "generic", "")}
if HOST.has_avx512:
    TARGETS["avx2"] = describe(HOST.triple, "haswell", AVX2)
# Only forests permute bytes, so only they differ on AVX-512 that cannot.
FOR_FORESTS = {"avx512": describe(HOST.triple, "skylake-avx512", AVX512)}


def pytest_generate_tests(metafunc):
    has_more = HOST.has_byte_permutes and metafunc.module.__name__.endswith("test_forests")
    targets = TARGETS | FOR_FORESTS if has_more else TARGETS
    metafunc.parametrize("target", targets.values(), ids=targets, indirect=True)


@pytest.fixture(autouse=True)
def target(request, monkeypatch):
    monkeypatch.setattr(jit, "host_target", lambda: request.param)
    return request.param
