import os
import subprocess
import sys
from importlib import machinery

import llvmlite.binding
import numba
import pytest

import onnxjit
from onnxjit.codegen import cache_key
from onnxjit.executable.code import Kernel
from onnxjit.support import cache, digests
from tests.support import processes
from tests.support.models import parse

SCRIPT = """
import sys, onnxjit
from onnxjit.codegen.cpu import objects
compiled, real = [], objects._prepared
objects._prepared = lambda *arguments: compiled.append(1) or real(*arguments)
assert onnxjit.compile(sys.argv[1], threads=1, cache=sys.argv[2] == "True")([2]) == [-2]
print(len(compiled))
"""


@pytest.fixture
def compilations(tmp_path):
    """Counts what a new process compiles to run a model: four routines and a kernel."""
    model = tmp_path / "model.onnx"
    model.write_bytes(parse("(float[N] x) => (y) { y = Neg(x) }").SerializeToString())

    def run(cache=True, **variables):
        variables = os.environ | {"ONNXJIT_CACHE_DIR": str(tmp_path / "kernels")} | variables
        command = [sys.executable, "-c", SCRIPT, model, str(cache)]
        return int(subprocess.check_output(command, env=variables))

    return run


def test_entries_are_reused_unless_damaged_or_foreign(compilations, tmp_path):
    assert [compilations(), compilations()] == [5, 0]
    for suffix in "model", "kernel":
        entry = next((tmp_path / "kernels").glob(f"*.{suffix}"))
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [compilations(), compilations()] == [1, 0]
    assert compilations(NUMBA_CPU_NAME="generic") == 5


def test_the_cache_can_be_turned_off(compilations, tmp_path):
    assert compilations(cache=False) == 5
    assert not (tmp_path / "kernels").exists()


def test_a_folder_that_cannot_be_made_only_costs_time(compilations, tmp_path):
    (tmp_path / "kernels").write_text("a file is in the way")
    assert compilations() == 5


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNXJIT_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (digests, "__version__"),
        (digests, "_ROOT"),
        (machinery, "EXTENSION_SUFFIXES"),
        (numba, "__version__"),
        (llvmlite, "__version__"),
        (llvmlite.binding, "llvm_version_info"),
        (numba.config, "DEBUG_JIT"),
    ],
)
def test_keys_depend_on_the_interpreter_and_the_compilers(monkeypatch, module, name):
    kernel = Kernel("", "kernel", ())
    monkeypatch.setattr(digests, "build", digests.build.__wrapped__)
    before = cache_key.cache_key(kernel, ())
    monkeypatch.setattr(module, name, "another")
    assert cache_key.cache_key(kernel, ()) != before


def test_keys_depend_on_sources_at_any_depth(tmp_path):
    (tmp_path / "cpu/simd").mkdir(parents=True)
    (tmp_path / "cpu/simd/memory.py").write_text("written")
    before = digests.sources_digest(tmp_path)
    (tmp_path / "cpu/simd/memory.py").write_text("changed")
    assert digests.sources_digest(tmp_path) != before


@pytest.mark.skipif(sys.platform == "win32", reason="needs the password database")
@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, None),
        ({"XDG_CACHE_HOME": ""}, None),
        ({"XDG_CACHE_HOME": "~/.cache"}, None),
        ({"HOME": "relative"}, None),
        ({"ONNXJIT_CACHE_DIR": "~/kernels"}, None),
        ({"XDG_CACHE_HOME": "{}/xdg"}, "xdg/onnxjit"),
        ({"XDG_CACHE_HOME": "relative", "HOME": "{}/home"}, "home/.cache/onnxjit"),
        ({"ONNXJIT_CACHE_DIR": "~/kernels", "HOME": "{}/home"}, "home/kernels"),
    ],
)
def test_no_folder_is_made_up_for_a_user_with_no_home(tmp_path, monkeypatch, variables, place):
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.setattr(os, "environ", {k: v.format(tmp_path) for k, v in variables.items()})
    monkeypatch.chdir(tmp_path)
    cache.write("key", b"code")
    assert list(tmp_path.rglob("*.kernel")) == ([tmp_path / place / "key.kernel"] if place else [])
    assert cache.read("key") == (b"code" if place else None)
    onnxjit.clear_cache()


def test_an_entry_under_another_name_is_not_used(folder):
    cache.write("one", b"code")
    (folder / "one.kernel").rename(folder / "two.kernel")
    assert cache.read("two") is None


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs owners and modes")
def test_only_the_user_may_have_written_an_entry(folder, monkeypatch):
    cache.write("key", b"code")
    entry = folder / "key.kernel"
    assert [path.stat().st_mode & 0o777 for path in (folder, entry)] == [0o700, 0o600]
    assert cache.read("key") == b"code"
    entry.chmod(0o666)
    assert cache.read("key") is None
    entry.chmod(0o600)
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert cache.read("key") is None


def test_writers_that_race_and_are_killed_never_show_half_an_entry(folder):
    script = """
        from onnxjit.support import cache
        cache.write("key", sys.argv[1].encode() * 500_000)
        print(flush=True)
        while True:
            cache.write("key", sys.argv[1].encode() * 500_000)
    """
    writers = [processes.start(script, letter) for letter in "ab"]
    try:
        assert all(writer.stdout.readline() for writer in writers)
        seen = {cache.read("key") for _ in range(200)}
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    assert seen | {cache.read("key")} <= {b"a" * 500_000, b"b" * 500_000}
    onnxjit.clear_cache()
    assert not list(folder.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a cap on file size")
def test_a_full_disk_leaves_nothing_behind(folder):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(*onnxjit.compile(parse("(float[N] x) => (y) { y = Neg(x) }"), threads=1)([2]))
    """
    assert processes.run(script, PYTHONDONTWRITEBYTECODE=1) == ["-2.0"]
    assert not list(folder.iterdir())


def test_the_least_used_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 64_000)
    cache.write("favourite", bytes(1000))
    (folder / "notes.txt").write_text("mine")
    for number in range(200):
        cache.write(str(number), bytes(1000))
        os.utime(folder / f"{number}.kernel", (number, number))
        assert cache.read("favourite")
    assert 50_000 < sum(path.stat().st_size for path in folder.iterdir()) < 65_000
    assert cache.read("199") and not cache.read("0")
    onnxjit.clear_cache()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
