"""A paused worker and a killed client, on a cluster of this file's own."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import dask
import distributed
import psutil
import pytest

import parity_run
from building import FAULTS, build
from clusters import LocalDask
from parity_run.execute.cluster.dispatch import Dispatch
from waiting import wait_until

pytestmark = pytest.mark.xdist_group("cluster trouble")
HANG = f"models: [{{path: '{FAULTS}/optimiser_hang/model.onnx', checks: load, timeout: SECONDS}}]"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, LocalDask(tmp_path_factory.mktemp("dask")) as started:
        patch.setenv("DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE", "False")  # or Dask would undo our pauses
        started.add_workers(2)
        yield started


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster.address, set_as_default=False) as connected:
        yield connected
        pause(connected, [])


def pause(client, workers):
    def set_status(dask_worker):
        dask_worker.status = distributed.Status["paused" if dask_worker.address in workers else "running"]

    client.run(set_status)
    wait_until(lambda: len(client.sync(client.scheduler.ncores_running)) == 2 - len(workers))


def executing(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executing_count).values())


@pytest.fixture(autouse=True)
def sent_by_value():
    """The workers cannot import this file."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def suite(tmp_path):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx}]")
    return tmp_path / "s.yaml"


def test_a_paused_worker_gets_no_work_and_all_paused_is_told(cluster, client, suite):
    first, second = client.nthreads()
    pause(client, [first])
    run = parity_run.run(suite, cluster=cluster.address)
    assert (run.exit_code, {case.host for case in run.cases}) == (0, {second})
    pause(client, [first, second])
    quick = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with quick, pytest.raises(parity_run.UsageError, match="is paused"):
        parity_run.run(suite, cluster=cluster.address)


def test_work_that_a_pause_holds_up_moves_to_another_worker(cluster, client, suite, monkeypatch):
    start, tried = Dispatch._start, []

    def pause_then_start(dispatch, worker, batch):
        tried.append(worker)
        pause(client, tried[:1])
        start(dispatch, worker, batch)

    monkeypatch.setattr(Dispatch, "_start", pause_then_start)
    run = parity_run.run(suite, cluster=cluster.address)
    assert (run.exit_code, len(set(tried)), {case.host for case in run.cases}) == (0, 2, {tried[1]})


def test_work_that_has_begun_outlasts_a_pause(cluster, client, suite):
    suite.write_text(HANG.replace("SECONDS", "3"))
    with ThreadPoolExecutor() as threads:
        run = threads.submit(parity_run.run, suite, cluster=cluster.address, diagnose=0)
        wait_until(lambda: executing(client))
        pause(client, list(client.nthreads()))
        assert [case.fault.kind for case in run.result().cases if case.red] == ["timeout"]


def test_a_killed_client_leaves_no_engine_running(cluster, client, suite):
    def engines():
        return [child for worker in cluster.workers for child in psutil.Process(worker.pid).children(True)]

    suite.write_text(HANG.replace("SECONDS", "600"))
    command = [sys.executable, "-m", "parity_run", suite, "--cluster", cluster.address]
    with subprocess.Popen(command, cwd=suite.parent) as run:
        try:
            wait_until(lambda: executing(client) and any(engine.cpu_percent(0.2) for engine in engines()))
        finally:
            run.kill()
    wait_until(lambda: not executing(client))
    wait_until(lambda: not any(engine.cpu_percent(0.2) for engine in engines()))
    suite.write_text("models: [{path: m.onnx}]")
    assert parity_run.run(suite, cluster=cluster.address).exit_code == 0
