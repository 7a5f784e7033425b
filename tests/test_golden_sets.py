"""Several golden files: a glob, a list, or one for each sample."""

import numpy as np
import onnx
import pytest

from building import build
from parity_run.execute.job_files import files_of, moved
from parity_run.plan import Selection
from parity_run.suite import SuiteError

X = np.float32([1, -2])


@pytest.fixture(autouse=True)
def files(tmp_path):
    """Of the two sets, b is wrong."""
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    (tmp_path / "gold").mkdir()
    np.savez(tmp_path / "gold/a.npz", x=X, y=-X)
    np.savez(tmp_path / "gold/b.npz", x=2 * X, y=X)


def outcomes(cases, start="golden[tract"):
    return {name: case.outcome for name, case in cases.items() if name.startswith(start)}


@pytest.mark.parametrize(
    "written", ["gold/*.npz", "[gold/a.npz, gold/b.npz]", "{path: [gold/a.npz, '{dir}/gold/*']}"]
)
def test_each_file_is_a_case(run, written):
    cases = run(f"models: [{{path: m.onnx, golden: {written}}}]")
    assert outcomes(cases) == {"golden[tract,set=a]": "passed", "golden[tract,set=b]": "failed"}
    assert outcomes(cases, "parity") == {"parity[tract]": "passed"}


def test_the_folders_of_the_model_zoo_are_sets_even_where_they_count_from_one(tmp_path, run):
    for number, y in enumerate([X, -X]):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for name, values in ((f"input_{number}", X), (f"output_{number}", y)):
            onnx.save_tensor(onnx.numpy_helper.from_array(values), folder / f"{name}.pb")
    assert outcomes(run("models: [{path: m.onnx, golden: test_data_set_*}]")) == {
        "golden[tract,set=test_data_set_0]": "failed",
        "golden[tract,set=test_data_set_1]": "passed",
    }


def test_a_glob_that_matches_nothing_is_an_error_and_is_never_recorded(tmp_path, cli, run):
    cases = run("models: [{path: m.onnx, golden: [gold/a.npz, other/x*.npz]}]")
    assert list(outcomes(cases).values()) == ["passed", "error"]
    alone = run("models: [{path: m.onnx, golden: other/*.npz}]")["golden[tract]"]
    assert (alone.outcome, alone.message[:22]) == ("error", "no golden file matches")
    assert cli("record", "suite.yaml").returncode == 1
    assert not (tmp_path / "other").exists()


def test_an_expected_mismatch_holds_while_any_set_shows_it(run):
    text = (
        "models: [{path: m.onnx, checks: golden, golden: %s, engines: {tract: {expect: {mismatch: true}}}}]"
    )
    assert set(outcomes(run(text % "gold/*", strict=True)).values()) == {"passed"}
    assert run(text % "gold/a*", strict=True)["golden[tract,set=a]"].stale


def test_record_writes_each_file_of_a_list_and_replaces_only_those_selected(tmp_path, cli, run):
    (tmp_path / "suite.yaml").write_text(text := "models: [{path: m.onnx, golden: [c.npz, d.npz]}]")
    assert cli("record", "suite.yaml").returncode == 0
    assert not np.array_equal(np.load(tmp_path / "c.npz")["x"], np.load(tmp_path / "d.npz")["x"])
    build(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Exp(x) }")
    assert cli("record", "suite.yaml", "--force", "-k", "set=d").returncode == 0
    assert outcomes(run(text)) == {"golden[tract,set=c]": "failed", "golden[tract,set=d]": "passed"}


@pytest.mark.parametrize(
    ("golden", "file"), [("new/{sample}.npz", "new/q.npz"), ("{sample}.npz", "q.npy.npz")]
)
def test_each_sample_has_its_own_file(tmp_path, cli, run, golden, file):
    np.save(tmp_path / "p.npy", X)
    np.save(tmp_path / "q.npy", 3 * X)
    text = (
        f"models: [{{path: m.onnx, samples: '*.npy', inputs: [{{file: '{{sample}}'}}], golden: '{golden}'}}]"
    )
    (tmp_path / "suite.yaml").write_text(text)
    assert cli("record", "suite.yaml").returncode == 0
    assert np.array_equal(np.load(tmp_path / file)["y"], -3 * X)
    np.savez(tmp_path / file, x=X, y=X)
    assert outcomes(run(text)) == {"golden[tract,sample=p]": "passed", "golden[tract,sample=q]": "failed"}


def test_samples_may_be_the_golden_files_themselves(run):
    cases = run("models: [{path: m.onnx, samples: gold, golden: '{sample}'}]")
    assert outcomes(cases) == {"golden[tract,sample=a]": "passed", "golden[tract,sample=b]": "failed"}
    assert cases["parity[tract,sample=b]"].seed is None
    with pytest.raises(SuiteError, match="needs `samples`"):
        run("models: [{path: m.onnx, golden: '{sample}'}]")


def test_every_set_travels_with_its_job(tmp_path, pipeline):
    (path := tmp_path / "s.yaml").write_text("models: [{path: m.onnx, golden: gold/*.npz}]")
    (job,) = pipeline.plan([path], Selection()).jobs
    sets = {str(tmp_path / "gold" / name) for name in ("a.npz", "b.npz")}
    assert sets < set(files_of(job))
    there = moved(job, lambda path: f"/there{path}")
    assert {point.golden for case in there.cases for point in case.points} == {f"/there{one}" for one in sets}
