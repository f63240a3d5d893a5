"""Every test here runs for this processor, and for each lesser one whose code it can run."""

import pytest

from onnxjit.codegen.cpu import targets

HOST = targets.host_target()
TARGETS = {"host": HOST, "generic": targets.named_target("generic")}
if HOST.has_avx512:
    TARGETS["avx2"] = targets.named_target("haswell")


def pytest_generate_tests(metafunc):
    chosen = dict(TARGETS)
    # Only forests permute bytes, so only they differ on AVX-512 that cannot.
    if HOST.has_byte_permutes and metafunc.module.__name__.endswith("test_forests"):
        chosen["avx512"] = targets.named_target("skylake-avx512")
    metafunc.parametrize("target", chosen.values(), ids=list(chosen), indirect=True)


@pytest.fixture(autouse=True)
def target(request, monkeypatch):
    monkeypatch.setattr(targets, "host_target", lambda: request.param)
    return request.param
