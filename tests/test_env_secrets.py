"""The values under `env` reach their engine, and no output."""

import json
import os
import sys

import pytest

from building import build

SECRET = "s3cr3t-value"
REPORT_OPTIONS = [
    word for name in ("junit", "json", "html", "markdown") for word in (f"--{name}", f"out/{name}")
]
CONDITIONAL = {"use": "faulty", "fault": "wrong", "enabled_by": "TOKEN"}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    build(tmp_path / "m.onnx")
    for name in ("TOKEN", "TOKEN_2", "CI_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def format_suite(engines, **keys):
    return json.dumps({"models": [{"path": "m.onnx", "checks": "parity", "engines": engines, **keys}]})


@pytest.fixture
def diagnose(tmp_path, cli):
    """Run a failing suite, assert that no output holds SECRET, and return the failed case."""

    def run_suite(engines, **keys):
        (tmp_path / "s.yaml").write_text(format_suite(engines, **keys))
        done = cli("s.yaml", "-v", "--budget", "200", "--out", "out/reproducers", *REPORT_OPTIONS)
        assert (done.returncode, SECRET in done.stdout + done.stderr) == (1, False)
        files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
        assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == []
        (case,) = json.loads((tmp_path / "out/json").read_text())["cases"]
        return case

    return run_suite


@pytest.fixture
def reproduce(tmp_path, cli):
    """Run a case's reproducer with these variables, and return the outcome of its parity case."""

    def run_reproducer(case, **variables):
        suite = f"{case['diagnosis']['reproducer']}/suite.yaml"
        cli(suite, "-k", "parity", "--no-diagnose", "--json", "again.json", env=os.environ | variables)
        (result,) = json.loads((tmp_path / "again.json").read_text())["cases"]
        return result["outcome"]

    return run_reproducer


def test_reproducer_omits_variables_that_the_failure_does_not_need(diagnose, reproduce):
    case = diagnose({"faulty": {"fault": "wrong", "env": {"TOKEN": SECRET}}})
    assert case["diagnosis"]["fix"] == {"engines": {"faulty": {"careful": True}}}
    assert reproduce(case) == "failed"


def test_reproducer_reads_a_required_variable_for_its_engine_only(diagnose, reproduce):
    case = diagnose({"a": CONDITIONAL, "b": CONDITIONAL | {"env": {"TOKEN": SECRET}}}, reference="a")
    assert [reproduce(case, TOKEN=SECRET), reproduce(case)] == ["failed", "error"]


def test_reproducer_keeps_two_values_of_one_variable_apart(diagnose, reproduce):
    engines = {"a": CONDITIONAL | {"env": {"TOKEN": "off"}}, "b": CONDITIONAL | {"env": {"TOKEN": SECRET}}}
    case = diagnose(engines, reference="a")
    assert reproduce(case, TOKEN=SECRET, TOKEN_2="off") == "failed"
    assert reproduce(case, TOKEN="off", TOKEN_2="off") == "passed"


@pytest.mark.needs("shell")
@pytest.mark.parametrize("value", [SECRET, f"first line\n{SECRET}", {"from": "CI_TOKEN"}])
def test_value_that_an_engine_prints_is_masked(diagnose, monkeypatch, value):
    monkeypatch.setenv("CI_TOKEN", SECRET)
    launcher = ["sh", "-c", 'echo "invalid token $TOKEN" >&2; exit 3']
    case = diagnose({"tract": {"launcher": launcher, "env": {"TOKEN": value}}})
    assert case["fault"]["detail"].endswith("${TOKEN}")


@pytest.mark.parametrize("value", [f"{SECRET}\\suffix", f"{SECRET}\nshort"])
def test_value_that_an_engine_escapes_is_masked(diagnose, value):
    launcher = [sys.executable, "-c", "import os; exit(repr(os.environ['TOKEN']))"]
    case = diagnose({"tract": {"launcher": launcher, "env": {"TOKEN": value}}})
    assert case["fault"]["detail"].endswith("'${TOKEN}'")


@pytest.mark.parametrize(
    ("env", "expected"),
    [({"COPY": {"from": "TOKEN"}}, "${COPY} inherited"), ({"TOKEN": {"unset": True}}, "None unset")],
)
def test_driver_gets_renamed_and_removed_variables(tmp_path, cli, env, expected):
    code = "import os; exit(f\"{os.getenv('COPY')} {'inherited' if os.getenv('TOKEN') else 'unset'}\")"
    engines = {"driver": {"use": "command", "command": [sys.executable, "-c", code], "env": env}}
    (tmp_path / "s.yaml").write_text(format_suite(engines))
    cli("s.yaml", "--no-diagnose", "--json", "r.json", env=os.environ | {"TOKEN": SECRET})
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert expected in case["fault"]["detail"]


@pytest.mark.parametrize(
    ("env", "exit_code"),
    [
        ({"TOKEN": SECRET}, 0),
        ({"TOKEN": {"from": "CI_TOKEN"}}, 0),
        (f"TOKEN={SECRET}", 2),
        ({"TOKEN": {}}, 2),
        ({"TOKEN": {"form": "CI_TOKEN"}}, 2),
        ({"TOKEN": {"from": "CI_TOKEN", "unset": True}}, 2),
    ],
)
def test_list_validates_env_and_prints_no_value(tmp_path, cli, env, exit_code):
    (tmp_path / "s.yaml").write_text(format_suite({"tract": {"env": env}}))
    done = cli("list", "-v", "s.yaml")
    assert (done.returncode, SECRET in done.stdout + done.stderr) == (exit_code, False)
