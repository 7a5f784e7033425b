import subprocess
import sys

import junitparser
import pytest

from building import WEIGHTS, build

SUITE = """
models:
  - path: good.onnx
  - {name: wrong, path: good.onnx, engines: {tract: {path: other.onnx}}}
  - {name: mended, path: good.onnx, engines: {tract: {expect: {mismatch: true}}}}
  - path: absent.onnx
"""


@pytest.fixture
def call(tmp_path):
    build(tmp_path / "suites/good.onnx")
    build(tmp_path / "suites/other.onnx", w=WEIGHTS + 1)
    (tmp_path / "suites/s.yaml").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\n")

    def run_pytest(*words):
        command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "--parity-diagnose=0", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)

    return run_pytest


def test_outcomes_then_the_last_failed_alone(call):
    first = call("suites/s.yaml", "-rs")
    assert "1 failed, 13 passed, 6 skipped, 1 warning" in first.stdout
    assert "elements are outside {abs" in first.stdout
    assert "suites/s.yaml:5: PytestWarning: Stale expectation" in first.stdout
    assert "SKIPPED [5] suites/s.yaml:6: no model file at" in first.stdout
    again = call("suites/s.yaml", "--lf", "-v")
    assert "suites/s.yaml::wrong::parity[tract] FAILED" in again.stdout
    assert "PASSED" not in again.stdout


def test_keywords_strict_and_exit_first(call):
    done = call("suites/s.yaml", "-k", "s.good.parity[tract] or absent.load", "--parity-strict", "-x")
    assert "1 failed, 1 passed, 17 deselected" in done.stdout


def test_other_yaml_is_left_alone_and_nothing_heavy_is_imported(call, tmp_path):
    (tmp_path / "test_other.yaml").write_text("stages: []")
    (tmp_path / "test_light.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    ours = {name for name in sys.modules if name.startswith(('parity_run', 'pydantic', 'numpy'))}\n"
        "    plugin = {'parity_run.pytest_plugin'}\n"
        "    assert ours == {'parity_run', 'parity_run.defaults', *plugin}\n"
    )
    (tmp_path / "conftest.py").write_text(
        "import pytest\n"
        "class Theirs(pytest.File):\n"
        "    def collect(self): return []\n"
        "def pytest_collect_file(file_path, parent):\n"
        "    return Theirs.from_parent(parent, path=file_path) if file_path.suffix == '.yaml' else None\n"
    )
    done = call("suites", "test_light.py", "test_other.yaml", "-q")
    assert (done.returncode, done.stdout.splitlines()[-1].partition(" in ")[0]) == (0, "1 passed")


def test_mistakes_in_a_suite_or_the_ini_option_stop_the_run(call, tmp_path):
    (tmp_path / "bad.yaml").write_text("models:\n  - {path: m.onnx, tolerence: {}}")
    done = call("bad.yaml")
    assert (done.returncode, "bad.yaml:2: models[0]" in done.stdout) == (2, True)
    done = call("-o", "parity_suites=siutes")
    assert (done.returncode, "no .yaml or .yml suite matches" in done.stderr) == (4, True)


def test_two_suites_of_one_name_keep_their_own_results(call, tmp_path):
    (tmp_path / "s.yaml").write_text("models: [{name: wrong, path: suites/good.onnx}]")
    done = call("s.yaml", "suites/s.yaml", "-k", "wrong.parity", "-v")
    assert "\ns.yaml::wrong::parity[tract] PASSED" in done.stdout
    assert "\nsuites/s.yaml::wrong::parity[tract] FAILED" in done.stdout


def test_the_ini_option_adds_to_testpaths_and_xdist_keeps_a_model_on_one_worker(call, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\ntestpaths = tests\nparity_suites = suites")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_own.py").write_text("def test_own(): pass")
    (tmp_path / "suites/s.yaml").write_text(
        "defaults: {seed: [1, 2, 3, 4, 5, 6, 7, 8, 9]}\n"
        "models: [{path: good.onnx}, {path: other.onnx}, {name: '::error::x', path: good.onnx}]"
    )
    done = call("-n", "2", "-v", "--junitxml=junit.xml", "-o", "junit_logging=system-out")
    assert "40 passed" in done.stdout
    lines = [line.split() for line in done.stdout.splitlines() if "PASSED suites" in line]
    placed = {(words[-1].rpartition("::")[0], words[0]) for words in lines}
    assert (len(placed), len({worker for _, worker in placed})) == (3, 2)
    (suite,) = junitparser.JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    assert all("max abs" in case.system_out for case in suite if case.name.startswith("parity"))


@pytest.mark.parametrize(
    ("words", "ini"),
    [(["build", "build/s.yaml"], ""), ([".", "build/s.yaml"], ""), ([], "parity_suites = build")],
)
def test_a_suite_that_pytests_walk_would_miss_is_still_run(call, tmp_path, words, ini):
    (tmp_path / "suites").rename(tmp_path / "build")
    (tmp_path / "build/s.yaml").write_text(SUITE.replace("\n", "\n  "), "utf-16")
    (tmp_path / "pytest.ini").write_text(f"[pytest]\n{ini}\n")
    assert "1 failed, 19 deselected" in call(*words, "-k", "wrong.parity").stdout


@pytest.mark.parametrize(
    ("words", "is_collected"),
    [
        (["--ignore=suites"], False),
        (["--ignore", "./suites/s.yaml"], False),
        (["--ignore-glob=*/s.y*"], False),
        (["--ignore=suite"], True),
        (["--ignore=suites", "suites/s.yaml"], True),
    ],
)
def test_ignore_leaves_a_suite_out_unless_it_is_named(call, words, is_collected):
    done = call("--collect-only", "-q", "-o", "parity_suites=suites", *words)
    assert (done.returncode, "parity[tract]" in done.stdout) == (0 if is_collected else 5, is_collected)
