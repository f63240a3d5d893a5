import gzip
import struct

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import onnxjit
from examples import mnist_cnn

RNG = np.random.default_rng(5)
IMAGES = RNG.integers(256, size=(6, 28, 28), dtype=np.uint8)
IMAGES[np.arange(28) < RNG.integers(28, size=(6, 1, 1)) + np.zeros((28, 1))] = 0
STORED = {"conv1": (32, 1, 26), "conv2": (64, 32, 26), "FC1": (1024, 3137), "output": (10, 1025)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("mnist"), np.random.default_rng(6)
    for name, shape in STORED.items():
        numbers = rng.normal(0, 1.5 / np.sqrt(np.prod(shape[1:])), shape)
        numbers.astype("<f4").tofile(folder / f"{name}_binary")
    (folder / "images").write_bytes(struct.pack(">4I", 0x803, 6, 28, 28) + IMAGES.tobytes())
    return folder


def scores_in_float64(folder):
    """A kernel and its own bias at a time, as the files are described."""
    stored = {n: np.fromfile(folder / f"{n}_binary", "<f4").reshape(s) for n, s in STORED.items()}
    x = IMAGES[:, None] / 255
    for name in "conv1", "conv2":
        seen = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)]), (5, 5), (2, 3))
        seen = seen.reshape(*x.shape, 25)
        maps = [sum(seen[:, i] @ k[:25] + k[25] for i, k in enumerate(row)) for row in stored[name]]
        x, half = np.maximum(np.stack(maps, axis=1), 0), x.shape[2] // 2
        x = x.reshape(6, -1, half, 2, half, 2).max(axis=(3, 5))
    x = np.maximum(x.reshape(6, -1) @ stored["FC1"][:, :-1].T + stored["FC1"][:, -1], 0)
    x = np.exp(x @ stored["output"][:, :-1].T + stored["output"][:, -1])
    return x / x.sum(axis=1, keepdims=True)


def run(folder, tmp_path, labels, *options, images="images"):
    (tmp_path / "labels").write_text(labels)
    mnist_cnn.main([*map(str, [folder, folder / images, tmp_path / "labels"]), *options])


def test_scores_match_float64(folder):
    scores = onnxjit.compile(mnist_cnn.build(folder))(mnist_cnn.read_images(folder / "images"))
    np.testing.assert_allclose(scores, scores_in_float64(folder), rtol=1e-4)


def test_matches_are_counted(folder, tmp_path, capsys):
    digits = scores_in_float64(folder).argmax(axis=1)
    digits[2] = (digits[2] + 1) % 10
    (folder / "images.gz").write_bytes(gzip.compress((folder / "images").read_bytes()))
    run(folder, tmp_path, "\n".join(f"{n + 1},{digits[n]}" for n in range(6)), images="images.gz")
    assert capsys.readouterr().out == "5 of 6 labels match (83.33%)\n"


def test_samples_count_from_0_or_1():
    assert mnist_cnn.places([3, 0], 6, None).tolist() == [3, 0]
    assert mnist_cnn.places([3, 6], 6, None).tolist() == [2, 5]
    assert mnist_cnn.places([3, 2], 6, 1).tolist() == [2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "0,7\n12,2",
        "\ufeffTest labels\r\n\r\nSample;Label\r\n0;7\r\n;\r\n12;2;\r\n",
        '"12"\t"2"\n0.0, 7.0\n',
        "label,sample number\n7,0\n2,12",
    ],
)
def test_labels_as_people_save_them(text, tmp_path):
    (tmp_path / "labels").write_bytes(text.encode())
    assert mnist_cnn.read_labels(tmp_path / "labels") == {0: 7, 12: 2}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0,7\n1,seven", "line 2: '1,seven' is not"),
        ("0,12", "line 1"),
        ("n/a,7\n1,2", "line 1"),
        ("0,7\n0,1", "sample 0 has another label"),
        ("sample,label", "no line"),
        ("0,7\n6,1", "do not fit 6 images"),
        ("2,7", "--first"),
    ],
)
def test_bad_labels_are_named(labels, message, folder, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run(folder, tmp_path, labels)


@pytest.mark.parametrize("name", [*(f"{name}_binary" for name in STORED), "images"])
def test_a_file_of_the_wrong_length_is_named(name, folder, tmp_path):
    for path in folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes()[: -4 if path.name == name else None])
    size = (folder / name).stat().st_size
    with pytest.raises(SystemExit, match=f"{name} has {size - 4:,} bytes, but .*needs {size:,}"):
        run(tmp_path, tmp_path, "0,7")
