import json

from building import build
from parity_run.plan import Selection, make_plan
from parity_run.suite import load_suites


def test_shards_hold_every_case_once_whichever_files_a_machine_has(tmp_path):
    suite = tmp_path / "s.yaml"
    suite.write_text(
        "models:\n- {path: 'zoo/*.onnx'}\n" + "".join(f"- {{path: m{n}.onnx}}\n" for n in range(7))
    )

    def dealt(shard):
        jobs = make_plan(load_suites([suite]), Selection(shard=shard)).jobs
        return [f"{job.id}.{case.name}" for job in jobs for case in job.cases]

    build(tmp_path / "zoo/c.onnx")
    before = [dealt((index, 3)) for index in (1, 2, 3)]
    for name in ("zoo/a", "zoo/b", "m1", "m4"):
        build(tmp_path / f"{name}.onnx")
    after = [dealt((index, 3)) for index in (1, 2, 3)]
    assert sorted(case for shard in after for case in shard) == sorted(dealt(None))
    assert all(set(fewer) <= set(more) and fewer for fewer, more in zip(before, after, strict=True))


def test_report_needs_every_shard_once_and_an_empty_shard_is_green(cli, tmp_path):
    build(tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx}]")
    assert [cli("s.yaml", "--shard", f"{n}/2", "--json", f"{n}.json").returncode for n in (1, 2)] == [0, 0]
    assert {len(json.loads((tmp_path / f"{n}.json").read_text())["cases"]) for n in (1, 2)} == {0, 5}
    whole = cli("report", "1.json", "2.json", "--junit", "junit.xml")
    assert (whole.returncode, "5 passed" in whole.stdout, (tmp_path / "junit.xml").exists()) == (
        0,
        True,
        True,
    )
    for given, said in [(["1.json"], "2/2 is missing"), (["1.json", "1.json", "2.json"], "1/2 is repeated")]:
        part = cli("report", *given, "--junit", "junit.xml")
        assert (part.returncode, said in part.stderr, part.stdout) == (2, True, "")
        assert not (tmp_path / "junit.xml").exists()
