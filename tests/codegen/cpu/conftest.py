"""Every test here runs for this processor, and for each lesser one whose code it can run."""

import pytest

from onnxjit.codegen.cpu.targets import host_target

HOST = host_target()


def pytest_generate_tests(metafunc):
    names = ["host", "generic", *["haswell"] * HOST.has_avx512]
    # Only forests permute bytes, so only they differ on AVX-512 that cannot.
    if HOST.has_byte_permutes and metafunc.module.__name__.endswith("test_forests"):
        names.append("skylake-avx512")
    metafunc.parametrize("target", names, indirect=True)


@pytest.fixture(autouse=True)
def target(request, monkeypatch):
    if request.param != "host":
        monkeypatch.setenv("NUMBA_CPU_NAME", request.param)
        assert host_target().level < HOST.level or not HOST.level
    return host_target()
