"""Each kind of thing that a user could pickle with commit 93a576e. Never write them again."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("fixtures") / "format-1"
ROWS = np.float32([[0, 5], [9, 5]])


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_an_estimator_keeps_its_column_names():
    frame = pd.DataFrame({"depth": [5, 5], "wave height": [0, 9]})
    assert opened("estimator")(frame)[0].tolist() == ["calm", "rough"]


def test_a_pipeline_of_numbers_and_strings():
    result = opened("pipeline")(
        [{"knots": 0, "1st port": "Oslo"}, {"knots": 0, "1st port": "Cork"}]
    )
    assert result.output_label.tolist() == ["calm", "rough"]


def test_options_and_external_weights():
    function = opened("options")
    assert [(port.name, port.shape) for port in function.outputs] == [("t", (2, 300))]
    np.testing.assert_array_equal(function(np.ones((2, 300)))[1], np.arange(1, 301))


def test_a_session_and_its_options():
    labels, scores = opened("session").run(None, {"X": ROWS})
    assert (labels.tolist(), scores[1]) == (["calm", "rough"], {"calm": 0, "rough": 1})
    options = opened("session-options")
    assert options.intra_op_num_threads == 3 and not options.has_providers()


def test_a_package_and_its_results():
    ranked = opened("package").score(ROWS, top=1)
    assert ranked == opened("ranked") == [[("calm", 1)], [("rough", 1)]]


def test_results_and_descriptions():
    outputs, (inputs, _) = opened("outputs"), opened("ports")
    assert outputs["output_label"].tolist() == list(outputs[1].classes) == ["calm", "rough"]
    assert outputs[1][0] == {"calm": 1, "rough": 0}
    assert (inputs[0].shape, opened("metadata").producer_name) == (("N", 2), "skl2onnx")
