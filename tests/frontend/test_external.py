import os
import pickle
import shutil

import numpy as np
import onnx
import pytest

import onnxjit
from tests.support.models import normal, parse

W, X = normal(300), normal(2, 300, seed=1)


def save(folder, location="m.data"):
    """Gives the paths of the model and of its weights, which lie between other bytes."""
    model = parse("(float[N, 300] x) => (y) { y = Add(x, w) }", w=W)
    (weights,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(weights, location, 7, W.nbytes)
    weights.ClearField("raw_data")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "graph").write_bytes(model.SerializeToString())
    (folder / "weights").write_bytes(bytes(7) + W.tobytes() + bytes(5))
    return folder / "graph", folder / "weights"


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def move_and_link(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    link(file, file.rename(target))


def snapshot(cache, inner="", location="m.data"):
    """A model as Hugging Face's cache holds it."""
    graph, weights = save(cache / "repo/blobs", location)
    link(cache / "repo/snapshots/main" / inner / location, weights)
    return link(cache / "repo/snapshots/main" / inner / "m.onnx", graph), graph, weights


def assert_runs(path):
    np.testing.assert_array_equal(onnxjit.compile(path)(X), X + W)


@pytest.mark.parametrize(("inner", "location"), [("", "m.data"), ("onnx", "data/m.data")])
def test_a_snapshot_of_links(tmp_path, monkeypatch, inner, location):
    model, _, _ = snapshot(tmp_path / "hub", inner, location)
    assert_runs(model)
    assert_runs(link(tmp_path / "folder", model.parent) / "m.onnx")
    monkeypatch.chdir(model.parent)
    assert_runs("m.onnx")


def test_blobs_that_repositories_share(tmp_path):
    model, graph, weights = snapshot(tmp_path)
    move_and_link(weights, tmp_path / "blobs/ab/abcd")
    assert_runs(model)
    move_and_link(graph, tmp_path / "blobs/12/1234")
    assert_runs(model)


def test_hard_links(tmp_path):
    for file, name in zip(save(tmp_path / "blobs"), ("m.onnx", "m.data"), strict=True):
        (tmp_path / name).hardlink_to(file)
    assert_runs(tmp_path / "m.onnx")


def test_a_package_and_its_pickle_outlive_the_cache(tmp_path):
    model, graph, _ = snapshot(tmp_path / "hub")
    graph.with_name("json").write_text('{"function": "feature_extraction"}')
    link(model.with_name("metadata.json"), graph.with_name("json"))
    package = onnxjit.load_package(model.parent)
    shutil.rmtree(tmp_path / "hub")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(package)).score(X), X + W)


@pytest.mark.parametrize("elsewhere", ["private", "repo/private", "other/blobs/private"])
def test_a_blob_that_leads_elsewhere_is_refused(tmp_path, elsewhere):
    model, _, weights = snapshot(tmp_path)
    move_and_link(weights, tmp_path / elsewhere)
    with pytest.raises(onnxjit.ModelError, match="link that leads out of the model's folder"):
        onnxjit.compile(model)


def test_a_plain_model_has_no_store(tmp_path):
    model, graph, _ = snapshot(tmp_path)
    graph.replace(model)
    with pytest.raises(onnxjit.ModelError, match="link that leads out"):
        onnxjit.compile(model)


def test_a_linked_subfolder_that_leads_elsewhere_is_refused(tmp_path):
    graph, weights = save(tmp_path / "model", "data/weights")
    link(tmp_path / "model/data", weights.rename(tmp_path / "weights").parent)
    with pytest.raises(onnxjit.ModelError, match="link that leads out"):
        onnxjit.compile(graph)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: link(path, path), "symbolic links"),
        (lambda path: os.mkfifo(path), "not a file"),
        (lambda path: path.write_bytes(bytes(W.nbytes)), "cut short"),
    ],
    ids=["loop", "pipe", "short"],
)
def test_data_that_cannot_be_read(tmp_path, make, message):
    graph, _ = save(tmp_path)
    make(tmp_path / "m.data")
    with pytest.raises(onnxjit.ModelError, match=message):
        onnxjit.compile(graph)
