"""A model that was meant to run, and did not, is not green."""

import hashlib
import json
import os

import numpy as np
import pytest

import parity_run
from building import build
from test_sources import server  # noqa: F401


@pytest.fixture
def downloading(tmp_path, server, monkeypatch):  # noqa: F811
    """Writes a suite whose model the server has at /m.onnx, and no other."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.files["/m.onnx"] = model = build(tmp_path / "served.onnx").read_bytes()

    def write(file, keys="", entry="path: m.onnx, SOURCE"):
        source = (
            f"source: {{url: '{server.url}/{file}', sha256: '{hashlib.sha256(model).hexdigest()}', {keys}}}"
        )
        (tmp_path / "s.yaml").write_text(f"models: [{{{entry.replace('SOURCE', source)}}}]")
        return tmp_path / "s.yaml"

    return write


def outcomes(suite, **options):
    return {
        case.outcome for case in parity_run.run(suite, **options).cases if "not probed" not in case.message
    }


@pytest.mark.parametrize("status", [401, 404, 500])
def test_a_failed_download_is_an_error(downloading, server, cli, status):  # noqa: F811
    server.mishaps += [lambda request: request.reply(status)] * 4
    done = cli(downloading("m.onnx"))
    assert (done.returncode, f"HTTP {status}" in done.stdout, "optional" in done.stdout) == (1, True, True)
    server.mishaps.clear()
    assert outcomes(downloading("m.onnx")) == {"passed"}


def test_it_skips_where_it_is_optional_or_was_not_tried(downloading, cli):
    assert outcomes(downloading("gone.onnx"), offline=True) == {"skipped"}
    assert cli("fetch", "s.yaml").returncode == 1
    optional = downloading("gone.onnx", "optional: true")
    assert (outcomes(optional), outcomes(optional, strict=True)) == ({"skipped"}, {"failed"})
    assert cli("fetch", "s.yaml").returncode == 0


def test_a_hub_that_is_turned_off_skips(tmp_path, cli):
    source = f"{{hf: a/b, file: m.onnx, sha256: {'a' * 64}}}"
    (tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, source: {source}}}]")
    done = cli("s.yaml", env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert (done.returncode, "5 skipped" in done.stdout) == (0, True)


def test_a_failed_download_of_an_engines_file_is_an_error(downloading):
    entry = "path: served.onnx, engines: {tract: {path: own.onnx, SOURCE}}"
    assert outcomes(downloading("gone.onnx", entry=entry), engines="tract") == {"error"}


def test_weights_that_may_not_be_downloaded_skip_a_model_that_is_there(downloading):
    suite = downloading("m.onnx", f"with: {{w.bin: {'a' * 64}}}", "path: served.onnx, SOURCE")
    assert (outcomes(suite, offline=True), "error" in outcomes(suite)) == ({"skipped"}, True)


@pytest.mark.parametrize(
    "keys",
    [
        "samples: 'clips/*.npy', inputs: {x: {file: '{sample}'}}",
        "samples: '${NO_SUCH_VARIABLE}/*.npy', inputs: {x: {file: '{sample}'}}",
        "golden: '${NO_SUCH_VARIABLE}/g.npz'",
        "inputs: {x: {file: '${NO_SUCH_VARIABLE}/x.npy'}}",
    ],
)
def test_missing_data_is_an_error_only_where_the_model_is_there(tmp_path, keys):
    (suite := tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, {keys}}}]")
    assert outcomes(suite) == {"skipped"}
    build(tmp_path / "m.onnx")
    assert outcomes(suite) == {"error"}


def test_samples_that_are_there_run(tmp_path, downloading):
    suite = downloading(
        "m.onnx", entry="path: m.onnx, SOURCE, samples: '*.npy', inputs: {x: {file: '{sample}'}}"
    )
    assert outcomes(suite) == {"error"}
    np.save(tmp_path / "a.npy", np.ones((1, 4), "f"))
    assert outcomes(suite) == {"passed"}


def test_shards_that_selected_other_cases_do_not_merge(tmp_path, cli):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{name: a, path: m.onnx}, {name: b, path: m.onnx}]")
    for n in (1, 2):
        cli("s.yaml", "--shard", f"{n}/2", "--json", f"{n}.json")
    assert cli("report", "1.json", "2.json").returncode == 0
    cli("s.yaml", "--shard", "2/2", "--json", "2.json", env=os.environ | {"PARITY_RUN_ENGINE": "ort"})
    done = cli("report", "1.json", "2.json")
    assert (done.returncode, "the same cases" in done.stderr) == (2, True)

    for file in tmp_path.glob("*.json"):  # as 0.1.0 wrote them
        saved = json.loads(file.read_text())
        del saved["shard"]["cases"]
        file.write_text(json.dumps(saved))
    assert cli("report", "1.json", "2.json").returncode == 0
