"""A `probe` result has one record for each attempted input."""

import json

import numpy as np
import pytest

from building import build
from parity_run.checks.probe.digest import compute_checksum
from parity_run.report.saved import read_run

# The runtime `faulty` adds 1 to each Softsign, which this model uses only above `limit`.
GRAPH = """(float[N,8] x) => (float[N,8] y) {
    a = Abs(x) m = ReduceMax(a) p = Mul(m, one) rare = Greater(p, limit)
    odd = Softsign(x) e = Reshape(x, shape) y = Where(rare, odd, e) }"""
SUITE = """
models:
- path: m.onnx
  seed: %d
  engines:
    correct: {use: faulty}
    faulty: {fault: wrong, op: Softsign}
    expected: {use: faulty, fault: wrong, op: Softsign, expect: {mismatch: true}}
"""


@pytest.fixture(autouse=True)
def model(tmp_path):
    return build(tmp_path / "m.onnx", GRAPH, one=1.0, limit=1000.0, shape=[1, 8])


def index_records(case):
    return {record.description: record for record in case.probes}


@pytest.mark.parametrize(
    ("label", "status"), [("correct", "agreed"), ("faulty", "failed"), ("expected", "expected")]
)
def test_each_probe_has_a_status_and_a_difference(run, label, status):
    cases = run(SUITE % 0)
    records = index_records(cases[f"probe[{label}]"])
    assert records["a batch of 3"].status == "dropped"
    assert records["large values"].status == "agreed"
    assert records["very large values"].status == status
    assert records["very large values"].max_abs == pytest.approx(0 if status == "agreed" else 1)
    assert (records["very large values"].tolerance_used > 1) == (status != "agreed")
    assert cases[f"parity[{label}]"].probes is None


def test_digests_depend_only_on_the_inputs(run):
    def get_digests(seed, label):
        records = index_records(run(SUITE % seed)[f"probe[{label}]"])
        return {description: record.input_digest for description, record in records.items()}

    first, second = get_digests(0, "correct"), get_digests(1, "correct")
    assert all(first.values())
    assert len(set(first.values())) == len(first)
    assert get_digests(0, "faulty").items() <= first.items()
    assert [name for name in first if first[name] == second[name]] == ["zeros"]


def test_a_checksum_covers_names_dtypes_shapes_and_values():
    zeros = np.zeros(4, np.float32)
    arrays = [zeros, zeros.reshape(2, 2), zeros.view(np.int32), zeros + 1, zeros[0], zeros[:0]]
    arrays += [np.array(["a", "b"], object), np.array(["ab", ""], object)]
    checksums = [compute_checksum({name: array}) for array in arrays for name in "xy"]
    assert len(set(checksums)) == len(checksums)
    assert compute_checksum({"x": zeros, "y": zeros}) == compute_checksum({"y": zeros, "x": zeros})


def test_records_round_trip_and_are_optional(tmp_path, cli):
    (tmp_path / "s.yaml").write_text(SUITE % 0)
    cli("s.yaml", "--json", "r.json", "-k", "probe[correct]")
    path = tmp_path / "r.json"
    saved = json.loads(path.read_text())
    (case,) = read_run(path).cases
    assert case.probes
    assert [vars(record) for record in case.probes] == saved["cases"][0].pop("probes")
    path.write_text(json.dumps(saved))
    assert read_run(path).cases[0].probes is None
