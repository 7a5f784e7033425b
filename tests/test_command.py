"""`use: command`, with drivers in Python."""

import json
import re
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import onnx
import psutil
import pytest
import wasmtime
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from building import WEIGHTS, build, fault_entry
from conftest import ROOT
from parity_run.engines.driver import DriverCommand
from parity_run.graph.signature import Port
from parity_run.sessions.driver.client import DTYPES, Client, DriverFailedError
from waiting import wait_until

DRIVER = [sys.executable, str(ROOT / "tests/faulty_driver.py")]
HEALTHY = "(float[1,4] x) => (float[1,4] y) { y = Neg(x) }"
AMONG_OTHERS = "(float[2,2] x) => (float[2,2] y) { a = Neg(x) [culprit] b = Tanh(a) y = Abs(b) }"


def driver(*arguments, **keys):
    return {"use": "command", "command": [*DRIVER, *arguments], **keys}


def suite(engine, *names, **keys):
    defaults = {"engines": {"mine": engine}, "checks": ["load", "parity"], **keys}
    return json.dumps({"defaults": defaults, "models": [{"path": f"{name}.onnx"} for name in names]})


@pytest.fixture(autouse=True)
def models(tmp_path):
    build(tmp_path / "tanh.onnx")
    for name in ("before", "after"):
        build(tmp_path / f"{name}.onnx", HEALTHY)


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def test_one_process_serves_many_models_and_reports_name_its_version(run):
    cases = run(suite(driver(), "before", "tanh", "after"))
    assert {case.outcome for case in cases.values()} == {"passed"}
    parities = [case for case in cases.values() if case.kind == "parity"]
    assert len({case.details["mine"]["pid"] for case in parities}) == 1
    assert parities[0].versions["mine"].startswith("my-ort 1.")


@pytest.mark.parametrize(
    ("fault", "op", "kind", "words"),
    [
        ("abort", "run", "crash", "SIGABRT"),
        ("exit", "load", "crash", "exit status 0"),
        ("hang", "run", "timeout", "no end after 2 s"),
        ("garbage", "load", "crash", r"it sent 'Loading... \xff'"),
        ("stop-short", "run", "crash", "had sent 15 of an output's 16 bytes"),
        ("send-less", "run", "timeout", "had sent 15 of an output's 16 bytes"),
        ("no-outputs", "run", "crash", '"outputs" must be a list of 1'),
    ],
)
def test_a_failing_driver_costs_only_its_own_cases(run, tmp_path, fault, op, kind, words):
    engine = driver(fault, op, env={"DRIVER_PIDS": str(tmp_path / "pids")})
    cases = run(suite(engine, "before", "tanh", "after", timeout=2))
    red = {name for name, case in cases.items() if case.red}
    assert red == {"tanh.parity[mine]"} | ({"tanh.load[mine]"} if op == "load" else set())
    case = cases["tanh.parity[mine]"]
    assert (case.fault.kind, case.fault.stage) == (kind, op)
    assert words in case.message
    assert f"  first words\n  about to {fault}" in case.message
    alive = set(filter(is_running, (tmp_path / "pids").read_text().split()))
    assert alive <= {cases[f"{name}.parity[mine]"].details["mine"]["pid"] for name in ("before", "after")}
    assert len(alive) <= 1


@pytest.mark.parametrize("fault", ["abort-when-used", "send-more"])
def test_what_an_earlier_model_left_behind_is_not_charged_to_the_next(run, tmp_path, fault):
    build(tmp_path / "second.onnx")
    cases = run(suite(driver(fault), "tanh", "second"))
    assert [case.message for case in cases.values() if case.red] == []


def test_a_driver_that_once_fails_to_start_again_gets_another_chance(run, tmp_path):
    (tmp_path / "flaky.py").write_text(
        "import os, sys\n"
        "with open('starts', 'a') as starts:\n"
        "    starts.write('.')\n"
        "if os.path.getsize('starts') != 2:\n"
        "    os.execv(sys.argv[1], sys.argv[1:])\n"
    )
    engine = driver("exit", launcher=[sys.executable, "flaky.py"])
    cases = run(suite(engine, "tanh", "before", "after"))
    assert len((tmp_path / "starts").read_text()) > 2
    assert cases["after.parity[mine]"].outcome == "passed"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_hanging_driver_ends_with_the_run(tmp_path, ending):
    pids = tmp_path / "pids"
    (tmp_path / "s.yaml").write_text(suite(driver("hang", env={"DRIVER_PIDS": str(pids)}), "tanh"))
    with subprocess.Popen([sys.executable, "-m", "parity_run", "s.yaml"], cwd=tmp_path) as process:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        process.send_signal(ending)
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))


@pytest.mark.parametrize(
    ("fault", "pattern", "excused"),
    [
        ("refuse", "not for me", True),
        ("panic", "^index out of bounds$", True),
        ("unavailable", "not for me", False),
        ("exit", "about to|exit", False),
        ("garbage", "Loading|protocol", False),
    ],
)
def test_expect_matches_the_engines_own_words_alone(run, fault, pattern, excused):
    case = run(suite(driver(fault, "load", expect={"load_error": pattern}), "tanh"))["load[mine]"]
    assert (case.expected, case.red) == (excused, not excused), case.message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"command": ["target/my-driver"]},
            "target/my-driver: No such file or directory\nTo make it, run: make it",
        ),
        ({"command": ["absent.wasm"]}, "absent.wasm: No such file or directory.\nTo make it, run: make it"),
        ({"command": ["tanh.onnx"]}, "write ./tanh.onnx"),
        ({"command": [*DRIVER, "exit", "hello"]}, "did not start: exit status 0; its log ends with:"),
        ({"command": [*DRIVER, "unavailable", "hello"]}, "Tanh is not for me"),
        ({"command": DRIVER, "version": "1.2"}, "no `version`"),
        ({"command": DRIVER, "python": sys.executable}, "no `python`"),
    ],
)
def test_a_driver_that_does_not_start_is_an_error_that_no_expectation_covers(run, keys, words):
    engine = {"use": "command", "made_by": "make it", "expect": {"load_error": "."}, **keys}
    case = run(suite(engine, "tanh"))["parity[mine]"]
    assert (case.outcome, case.fault.kind) == ("error", "unavailable")
    assert words in case.message


def test_it_starts_in_the_folder_of_the_suite_that_names_it_with_its_settings(run, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/launcher.py").write_text("import os, sys; os.execv(sys.argv[1], sys.argv[1:])")
    options = {"a": False, "b": [4, 0.5, "1.2.3"], "c": {"d": '"7"', "e": "NaN"}}
    engine = driver(options=options, env={"VARIABLE": "set"}, launcher=[sys.executable, "launcher.py"])
    (tmp_path / "shared/base.yaml").write_text(json.dumps({"defaults": {"engines": {"mine": engine}}}))
    build(tmp_path / "open.onnx", "(float[N,?] x) => (float[N,?] y) { y = Neg(x) }")
    cases = run("""
        extends: shared/base.yaml
        defaults: {inputs: [{shape: [2, 3]}], checks: parity}
        models:
          - path: open.onnx
          - {name: pinned, path: open.onnx, engines: {mine: {prepare: pin, folder: shared}}}
    """)
    told, pinned = (cases[f"{name}.parity[mine]"].details["mine"] for name in ("open", "pinned"))
    assert (told["folder"], told["variable"]) == (str((tmp_path / "shared").resolve()), "set")
    assert json.loads(told["options"]) == {"a": False, "b": [4, 0.5, "1.2.3"], "c": {"d": "7", "e": "NaN"}}
    assert json.loads(told["inputs"]) == [{"name": "x", "dtype": "float32", "shape": ["N", None]}]
    assert json.loads(pinned["inputs"])[0]["shape"] == [2, 3]


def test_two_labels_with_one_command_keep_their_own_models(run):
    engines = {"right": driver(), "wrong": driver(options={"fault": "wrong"})}
    cases = run(json.dumps({"models": [{"path": "tanh.onnx", "steps": 3, "engines": engines}]}))
    assert [cases[f"parity[{label}]"].outcome for label in engines] == ["passed", "failed"]


def test_a_run_takes_the_time_that_the_driver_tells(run):
    assert run(suite(driver("timed"), "tanh"))["parity[mine]"].engine_seconds == pytest.approx(1234, abs=5)


def test_external_weights_are_sent_but_no_file_outside_the_models_folder(run, tmp_path):
    model = onnx.load(tmp_path / "tanh.onnx")
    onnx.save(model, tmp_path / "tanh.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    assert run(suite(driver(), "tanh"))["parity[mine]"].outcome == "passed"
    model.graph.initializer[0].external_data[0].value = "../w.data"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/m.onnx").write_bytes(model.SerializeToString())
    assert (tmp_path / "w.data").read_bytes() == WEIGHTS.tobytes()
    case = run(suite(driver(), "inner/m"))["load[mine]"]
    assert case.red
    assert "lie outside its folder" in case.message


def test_a_type_that_the_protocol_lacks_is_not_held_against_the_engine(run, tmp_path):
    build(tmp_path / "text.onnx", "(float[2] x) => (string[2] y) { y = Cast<to=8>(x) }")
    case = run(suite(driver(), "text"))["parity[mine]"]
    assert (case.outcome, case.fault.kind) == ("error", "unavailable")
    assert 'cannot carry "y"' in case.message


@pytest.mark.parametrize("fault", ["wrong", "exit"])
def test_diagnosis_blames_a_driver_and_its_reproducer_runs_from_another_folder(cli, tmp_path, fault):
    build(tmp_path / "m.onnx", AMONG_OTHERS)
    (tmp_path / "near.py").write_text(f"__file__ = {DRIVER[1]!r}; exec(open(__file__).read())")
    engine = {"use": "command", "command": [sys.executable, "near.py"], "options": {"fault": fault}}
    (tmp_path / "s.yaml").write_text(suite(engine, "m", checks="parity"))
    assert cli("s.yaml", "--json", "r.json", "--budget", "200").returncode == 1
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert (case["diagnosis"]["blame"], case["diagnosis"]["nodes"]) == ("mine", ["culprit"])
    again = cli(f"{case['diagnosis']['reproducer']}/suite.yaml", "--no-diagnose")
    assert again.returncode == 1
    assert "not available" not in again.stdout


def test_the_installed_tract_is_no_witness_for_a_driver_that_is_built_on_it(cli, tmp_path):
    text = (ROOT / "docs/examples/driver.py").read_text().replace("import numpy", "import tract, numpy")
    text = re.sub(r"onnxruntime.Inf.*", "tract.onnx().load(paths[0]).into_model().into_runnable()", text)
    text = re.sub(r"self.session.run.*", "[y.to_numpy() for y in self.session.run([*inputs.values()])]", text)
    (tmp_path / "d.py").write_text(text)
    engines = json.dumps({"mine": {"use": "command", "command": [sys.executable, "d.py"]}})
    (tmp_path / "s.yaml").write_text(
        "models:\n" + fault_entry("lstm_reverse", f"checks: parity, engines: {engines}")
    )
    shown = cli("s.yaml", "--budget", "200").stdout
    assert re.search("The installed tract .*agrees with mine, and not with ort", shown)
    assert "Blame: mine" in shown


def test_reading_a_suite_starts_no_driver(cli, tmp_path):
    (tmp_path / "s.yaml").write_text(suite(driver(env={"DRIVER_PIDS": str(tmp_path / "pids")}), "tanh"))
    assert [cli(command, "s.yaml").returncode for command in ("validate", "list", "fetch")] == [0, 0, 0]
    assert not (tmp_path / "pids").exists()


def write_wasm(path, body, imported="log"):
    """It greets, and does `body` once the next request arrives."""
    hello = '{"protocol": 1, "name": "wat", "version": "1"}\n'
    path.write_bytes(
        wasmtime.wat2wasm(f"""(module
            (import "parity" "read" (func $read (param i32 i32) (result i32)))
            (import "parity" "write" (func $write (param i32 i32) (result i32)))
            (import "parity" "{imported}" (func $log (param i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 0) {json.dumps(hello)}) (data (i32.const 100) "last words\\n")
            (func (export "parity_main")
                (drop (call $read (i32.const 200) (i32.const 999)))
                (drop (call $write (i32.const 0) (i32.const {len(hello)})))
                (drop (call $read (i32.const 200) (i32.const 999)))
                (drop (call $log (i32.const 100) (i32.const 11)))
                {body}))""")
    )


def test_a_wasm_driver_is_hosted_and_each_new_build_is_compiled_into_a_bounded_cache(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("PARITY_RUN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "s.yaml").write_text(suite({"use": "command", "command": ["d.wasm"]}, "tanh", timeout=1))
    (tmp_path / "cache/wasm").mkdir(parents=True)
    for number in range(8):
        (tmp_path / f"cache/wasm/{number}.cwasm").touch()
    for body, words in [
        ("unreachable", "wasm trap: wasm `unreachable`"),
        ("(loop (br 0))", "no end after 1 s"),
    ]:
        write_wasm(tmp_path / "d.wasm", body)
        shown = cli("s.yaml", "--no-diagnose", "--engine", "mine").stdout
        assert all(part in shown for part in (words, "last words", "wat 1")), shown
    assert len(list((tmp_path / "cache/wasm").iterdir())) == 8
    write_wasm(tmp_path / "d.wasm", "", imported="open")
    assert "it imports parity.open" in cli("s.yaml").stdout


def test_the_manuals_driver_passes_the_check(cli):
    done = cli("check-driver", "--", sys.executable, "-X", "utf8", ROOT / "docs/examples/driver.py")
    assert done.returncode == 0, done.stdout
    assert done.stdout.endswith("\n20 ok, 0 failed, 0 refused and so unchecked\n")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("answers.flush()", "pass", "no end after 2 s"),
        ("one.tobytes()", "one.T.tobytes()", "several times: output 0 is float32[2, 3] [3. 5. 0. 0. 2. 7.]"),
        ("Driver().serve()", "Driver().serve(); print('bye')", "it wrote more than its answers: b'bye"),
        ("Driver().serve()", "Driver().serve(); sys.exit(3)", "exit status 3"),
        ("self.session = onnx", "self.session = no_onnx", "It ran none of these models"),
    ],
)
def test_the_check_fails_a_driver_with_a_mistake(cli, tmp_path, old, new, words):
    text = (ROOT / "docs/examples/driver.py").read_text()
    (tmp_path / "d.py").write_text(text.replace(old, new))
    done = cli(
        "check-driver", "--timeout", "2" if "flush" in old else "60", "--", sys.executable, "-E", "d.py"
    )
    assert done.returncode == 1
    assert words in done.stdout


ECHO = """
import json, sys
for line in sys.stdin.buffer:
    request = json.loads(line)
    content = sys.stdin.buffer.read(sum(one.get("bytes", 0) for one in request["inputs"]))
    answer = request.get("say") or {"outputs": request["inputs"]}
    sys.stdout.buffer.write(json.dumps(answer).encode() + b"\\n" + content)
    sys.stdout.buffer.flush()
"""


def echoing_client(folder):
    client = Client(DriverCommand((sys.executable, "-S", "-c", ECHO), str(folder)), {}, str(folder), 60)
    client.load({}, (), [Port("y")], {})
    return client


def test_any_tensor_survives_the_round_trip(tmp_path):
    client = echoing_client(tmp_path)

    @given(arrays.arrays(st.sampled_from(sorted(DTYPES)), arrays.array_shapes(min_dims=0, min_side=0)))
    def survives(array):
        (back,) = client.run({"x": array.T}).outputs
        np.testing.assert_array_equal(back, array.T, strict=True)

    survives()
    client.finish()


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "object"},
        {"dtype": ["uint8"]},
        {"dtype": "bool"},
        {"shape": [-1, -2]},
        {"shape": [2.0]},
        {"shape": None},
        {"bytes": 1},
        {"shape": [2**62, 4], "bytes": 2**64},
        {"shape": [0, 2**70], "bytes": 0},
    ],
    ids=str,
)
def test_an_output_that_makes_no_sense_is_refused_at_once(tmp_path, change):
    output = {"dtype": "uint8", "shape": [2], "bytes": 2} | change
    with pytest.raises(DriverFailedError, match="it broke the protocol"):
        echoing_client(tmp_path).run({"x": np.uint8([1, 2])}, say={"outputs": [output]})
