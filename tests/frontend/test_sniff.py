import gzip
import io
import json
import pickle
import tarfile
import zipfile

import joblib
import numpy as np
import pytest

import onnxjit
from tests.support.models import parse

MODEL = parse("(float[N] x) => (y) { y = Neg(x) }").SerializeToString()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(file, name):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, MODEL)


def tarred(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


FILES = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "web page": b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "zip archive": written(lambda file: zipped(file, "model.onnx")),
    "PyTorch checkpoint": written(lambda file: zipped(file, "archive/data.pkl")),
    "gzip archive": gzip.compress(MODEL, mtime=0),
    "tar archive": written(tarred),
    "joblib": written(lambda file: joblib.dump([1, 2], file, compress=3)),
    "NumPy array": written(lambda file: np.save(file, np.ones(3))),
    "JSON": json.dumps({"version": "1.0"}).encode(),
    "text": b"404: Not Found",
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_called_what_it_seems_to_be(kind):
    with pytest.raises(onnxjit.ModelError, match=f"It seems to be .*{kind}"):
        onnxjit.compile(FILES[kind])


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_is_never_loaded(tmp_path, protocol):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "loaded"), "w")

    with pytest.raises(onnxjit.ModelError, match="a pickle"):
        onnxjit.compile(pickle.dumps(Marker(), protocol))
    assert not (tmp_path / "loaded").exists()


def test_a_file_cut_anywhere_is_refused_or_whole():
    for length in range(len(MODEL)):
        try:
            function = onnxjit.compile(MODEL[:length])
        except onnxjit.ModelError:
            continue
        assert function([2]) == [-2]  # only opsets that it does not use were lost
