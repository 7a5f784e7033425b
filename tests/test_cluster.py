import hashlib
import os
import socket
import sys

import dask
import numpy as np
import onnx
import psutil
import pytest

import parity_run
from building import FAULTS, WEIGHTS, build, fault_entry
from clusters import LocalDask, serving
from parity_run.execute.job_files import files_of
from parity_run.plan import Selection, make_plan
from parity_run.suite import load_suites

pytestmark = pytest.mark.xdist_group("cluster")
QUICK = {"distributed.comm.timeouts.connect": "1s"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalDask(tmp_path_factory.mktemp("dask")) as started:
        started.add_workers(2)
        yield started


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("m.onnx")

    def write(text):
        (tmp_path / "s.yaml").write_text(f"models:\n{text}")
        return tmp_path / "s.yaml"

    return write


def with_external_weights(path, location):
    model = onnx.load(build(path, w=WEIGHTS * 2))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


def stored(cluster):
    return {path: path.stat().st_mtime_ns for path in cluster.folder.glob("**/parity-run/*")}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_workers_get_every_kind_of_file_and_messages_show_our_paths(cluster, suite, tmp_path):
    x = np.full((1, 4), 0.1, np.float32)
    with_external_weights(tmp_path / "big/external.onnx", "weights.bin")
    build("other.onnx", w=WEIGHTS + 1)
    for folder in ("clips", "pb"):
        os.mkdir(folder)
    np.savez("golden.npz", x=x, y=np.tanh(x @ WEIGHTS))
    onnx.save_tensor(onnx.numpy_helper.from_array(x), "pb/input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.tanh(x @ WEIGHTS)), "pb/output_0.pb")
    np.save("clips/a.npy", x)
    np.save("clips/b.npy", np.zeros((2, 2), np.float32))
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    (tmp_path / "empty.onnx").touch()
    # To each process this is its own working folder, so a worker that used our paths would find nothing.
    file = suite(
        """
        - {path: HERE/big/external.onnx}
        - {name: own, path: HERE/m.onnx, engines: {tract: {path: HERE/other.onnx}}}
        - {name: npz, path: HERE/m.onnx, golden: HERE/golden.npz}
        - {name: pb, path: HERE/m.onnx, golden: HERE/pb}
        - {name: file, path: HERE/m.onnx, steps: 2, inputs: {x: {first: {file: HERE/clips/a.npy}}}}
        - {name: samples, path: HERE/m.onnx, samples: HERE/clips/*.npy, inputs: {x: {file: "{sample}"}}}
        - {path: HERE/pointer.onnx}
        - {path: HERE/empty.onnx}
        - {path: HERE/m.onx}
        """.replace("HERE", "/proc/self/cwd")
    )
    here, there = (parity_run.run(file, cluster=address, diagnose=0) for address in (None, cluster.address))
    assert [(case.id, case.outcome) for case in there.cases] == [
        (case.id, case.outcome) for case in here.cases
    ]
    told = [[case.message for case in run.cases if case.outcome != "passed"] for run in (here, there)]
    assert told[0] == told[1]
    assert sum(case.compared and case.outcome == "passed" for case in there.cases) == 10
    assert str(cluster.folder) not in repr(there.cases)
    assert len({case.host for case in there.cases} - {None}) == 2


def test_files_are_sent_once_and_sources_are_fetched_by_the_workers(cluster, suite, tmp_path):
    content, callers = build("served.onnx", w=WEIGHTS + 5).read_bytes(), []
    large = "(float[1,4] x) => (float[1,600000] y) { y = MatMul(x, w) }"  # sent in two pieces
    digest = hashlib.sha256(build("large.onnx", large, w=np.ones((4, 600000), "f")).read_bytes()).hexdigest()
    with serving(content, lambda port: not callers.append(cluster.worker_at(port))) as url:
        source = f"{{url: '{url}', sha256: {hashlib.sha256(content).hexdigest()}}}"
        file = suite(f"- {{path: large.onnx}}\n- {{path: fetched.onnx, source: {source}}}")
        assert parity_run.run(file, cluster=cluster.address).counts == {"passed": 10}
        before = stored(cluster)
        assert parity_run.run(file, cluster=cluster.address).counts == {"passed": 10}
    assert stored(cluster) == before
    assert [path.name for path in before].count(digest) == len(callers) == 1
    assert not (tmp_path / "fetched.onnx").exists()


def test_a_failure_of_a_model_that_only_the_workers_have_is_diagnosed(cluster, suite):
    content = (FAULTS / "expand_matmul/model.onnx").read_bytes()
    with serving(content, lambda port: True) as url:
        source = f"{{url: '{url}', sha256: {hashlib.sha256(content).hexdigest()}}}"
        run = parity_run.run(suite(f"- {{path: fetched.onnx, source: {source}}}"), cluster=cluster.address)
    assert [case.diagnosis.nodes for case in run.cases if case.red] == [["n9", "n10"]]


def test_an_abort_leaves_the_workers_alive_and_exit_first_stops_their_engines(cluster, suite):
    hang = f"- {{path: '{FAULTS}/optimiser_hang/model.onnx', checks: load}}\n"
    file = suite(fault_entry("gather_nd_negative") + hang)
    run = parity_run.run(file, cluster=cluster.address, exit_first=True, diagnose=0)
    assert [case.fault.kind for case in run.cases if case.red] == ["crash"]
    assert [worker.poll() for worker in cluster.workers] == [None, None]
    engines = [child for worker in cluster.workers for child in psutil.Process(worker.pid).children(True)]
    assert [engine.cpu_percent(0.2) for engine in engines] == [0] * len(engines)


def test_only_what_a_model_reads_is_sent(suite, tmp_path):
    with_external_weights(tmp_path / "models/m.onnx", "sub.bin")
    model = onnx.load("models/m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../m.onnx"
    (tmp_path / "models/outside.onnx").write_bytes(model.SerializeToString())
    for name in ("models/notes.txt", "saved/variables/data", "pb/input_0.pb", "pb/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    file = suite(
        "- {path: models/m.onnx, golden: pb, engines: {tensorflow: {path: saved}}}\n"
        "- {path: models/outside.onnx}\n- {name: skipped, path: m.onnx, skip: true}"
    )
    jobs = make_plan(load_suites([file]), Selection()).jobs
    assert [{os.path.relpath(path) for path in files_of(job)} for job in jobs] == [
        {"models/m.onnx", "models/sub.bin", "saved/variables/data", "pb/input_0.pb"},
        {"models/outside.onnx"},
        set(),
    ]


def test_a_cluster_that_cannot_be_used_says_why(suite, tmp_path, monkeypatch):
    file = suite("- {path: m.onnx}")
    with dask.config.set(QUICK), socket.socket() as unused, LocalDask(tmp_path / "dask") as empty:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(parity_run.UsageError, match="cannot reach a Dask scheduler"):
            parity_run.run(file, cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(parity_run.UsageError, match="no worker"):
            parity_run.run(file, cluster=empty.address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(parity_run.UsageError, match="pip install"):
            parity_run.run(file, cluster=empty.address)
