"""The harness on a tiny forest, and its arithmetic on made-up figures. Nothing asserts a time."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import onnxjit
from bench import (
    compare,
    cpu,
    energy,
    frames,
    prediction,
    scaling,
    startup,
    synthetic,
    tabular,
    workloads,
)
from bench.agreement import disagreement, disagreement_in_scores
from bench.engines import ENGINES, Engine, Setting
from bench.prediction import Share, Step
from bench.report import markdown
from bench.results import Absence, Latency, Results, Row
from bench.worker import Service


def made_up(ours, **peers):
    engines = {name: Latency(t, 2 * t, 9) for name, t in {"onnxjit": ours, **peers}.items()}
    return Results("a machine", 1, 100e9, {}, [Row("net", 10, 50_000, engines)])


def test_a_run_checks_times_and_reports_every_engine(tmp_path, monkeypatch, capsys):
    tiny = workloads.Workload("tiny", partial(tabular.xgboost, 3), ("XGBoost", "LightGBM"))
    monkeypatch.setattr(workloads, "BUILD", tmp_path)
    monkeypatch.setattr(cpu, "WORKLOADS", [tiny, workloads.Workload("other", None, ())])
    replace(tiny, peers=()).folder()  # with no file for LightGBM to load
    assert cpu.main(["TINY", "--quick", "--out", str(tmp_path)]) == 0

    results, ran = Results.load(tmp_path / "results.json"), ["onnxjit", "onnxruntime", "XGBoost"]
    assert [(row.batch, list(row.engines)) for row in results.rows] == [(1, ran), (10_000, ran)]
    assert [start.engine for start in results.starts] == ran
    assert [(a.engine, a.reason[:6]) for a in results.absences] == [("LightGBM", "failed")]
    assert markdown(results) in capsys.readouterr().out
    assert all("tiny" in (tmp_path / f"{n}.svg").read_text() for n in ("lead", "throughput"))


def test_a_peer_that_is_not_installed_is_missing(monkeypatch):
    monkeypatch.setitem(ENGINES, "ghost", Engine("no-such-package", None))
    assert Service().answer("load", ("ghost", Setting(None, None, 1), None)) == (None, "missing")


def test_wrong_outputs_are_noticed():
    labels, scores = np.arange(3), np.float32([0.1, 0.2, 0.7])
    assert disagreement((labels, scores), [labels, scores + 1e-6]) is None
    for wrong in (labels[::-1], scores), (labels, scores + 1e-3), (labels, scores * np.nan):
        assert disagreement(wrong, [labels, scores])
    both = [(labels, np.c_[1 - scores, scores])]
    assert disagreement_in_scores([(scores,)], both) is None
    assert disagreement_in_scores([(1 - scores,)], both) == "3 of 3 rows differ"


def test_the_lead_is_over_the_fastest_peer_even_in_a_loss():
    results = made_up(2e-6, onnxruntime=8e-6, OpenVINO=1e-6)
    results.absences.append(Absence("net", "oneDAL", "missing"))
    text = markdown(results)
    assert "| 2.00 (4.00) | 8.00 (16.0) | 1.00 (2.00) | **0.50** | 5,000,000 | 25% |" in text
    assert "| oneDAL | net | missing |" in text


def test_two_runs_are_compared_by_their_leads(tmp_path, capsys):
    made_up(2e-6, onnxruntime=8e-6).save(before := tmp_path / "before")
    made_up(3e-6, onnxruntime=15e-6).save(after := tmp_path / "after")
    compare.main([str(before), str(after)])
    assert "| net | 10 | 2.00 | 3.00 | 4.00 | 5.00 | +25% |" in capsys.readouterr().out
    after.write_text("[]")
    with pytest.raises(SystemExit):
        compare.main([str(before), str(after)])
    assert "is not a results.json" in capsys.readouterr().err


def test_a_prediction_follows_the_busiest_thread():
    small = Step(lambda threads: Share(100, 1, 1, 100), 1e-6)
    large = Step(lambda threads: Share(3, 1000, min(threads, 3), -(-3 // threads)), 9e-6)
    steps = [small, large]
    assert [step.on(2, barrier=1e-7) for step in steps] == pytest.approx([1e-6, 6.2e-6])
    assert scaling.cells(2, steps, 1e-7, 9e-6) == ["2", "measured", "9.00", "1.11", "56%", "-20%"]
    assert scaling.cells(1024, steps, 1e-7, None)[1:4] == ["modelled", "4.30", "2.33"]


def test_predicted_steps_are_the_plans():
    f, x = onnxjit.compile(synthetic.forest(8, 3, 5), threads=1), np.ones((5000, 5), "f4")
    steps = prediction.steps_of(f, x, seconds=3)
    assert sum(step.on(1, barrier=1) for step in steps) == pytest.approx(3)
    assert steps[0].share(1).work == 5000
    assert sum(step.on(4, barrier=0) for step in steps) < 3


def test_energy_comes_from_whole_packages_if_they_can_be_read(tmp_path):
    assert energy.of_processors(tmp_path).unit == "CPU-seconds"
    for zone, name in ("0", "package-0"), ("0:0", "core"), ("1", "package-1"):
        (folder := tmp_path / f"intel-rapl:{zone}").mkdir()
        (folder / "name").write_text(f"{name}\n")
        (folder / "energy_uj").write_text("1500000\n")
    meter = energy.of_processors(tmp_path)
    assert (meter.unit, meter.read()) == ("joules (RAPL)", 3)


def test_a_wrapped_counter_is_read_again():
    readings = iter([9, 1, 1, 3])
    assert energy.Meter("", lambda: next(readings)).per_call(int, seconds=0) == 2


def test_frames_are_timed_beside_the_library(capsys):
    assert frames.main(["logistic", "--quick"]) == 0
    name, *cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "pipeline-logistic" and len(cells) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_starts_are_timed_beside_onnxruntime(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(workloads, "BUILD", tmp_path)
    assert startup.main(["mnist-dense", "--rounds", "1"]) == 0
    name, *cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "mnist-dense" and len(cells) == 6 and min(map(float, cells)) > 0
