"""`version: {lock: FILE}` gives the release that ships, or says why no release is that."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.engines import runtime_for
from parity_run.plan import Selection, make_plan
from parity_run.plan.locks import LockError, locked_version
from parity_run.suite import SuiteError, load_suites

REGISTRY = "registry+https://example.com/index"
GIT = "git+https://example.com/tract?branch=main"


def crate(name, version="1.0.0", source=REGISTRY, needs=()):
    origin = f'source = "{source}"\n' if source else ""
    return (
        f'[[package]]\nname = "{name}"\nversion = "{version}"\n{origin}dependencies = {json.dumps(needs)}\n'
    )


def tract(version, source=REGISTRY, kernels=REGISTRY):
    return (
        crate("tract-onnx", version, source, [f"tract-core {version}"])
        + crate("tract-core", version, source, [f"tract-linalg {version}"])
        + crate("tract-linalg", version, kernels)
    )


def npm(**folders):
    return json.dumps({"lockfileVersion": 3, "packages": {"": {"name": "app"}, **folders}})


TWO_RELEASES = (
    crate("app", source=None, needs=["tract-onnx 0.22.1", "vad"])
    + crate("vad", needs=["tract-onnx 0.21.13"])
    + tract("0.21.13")
    + tract("0.22.1")
)
ORT = "node_modules/onnxruntime-node"
NESTED = npm(
    **{
        "": {"name": "app", "dependencies": {"onnxruntime-node": "^1", "@a/b": "^3"}},
        ORT: {"version": "1.24.1"},
        "node_modules/@a/b": {"version": "3.0.0", "dependencies": {"onnxruntime-node": "1.21.0"}},
        f"node_modules/@a/b/{ORT}": {"version": "1.21.0"},
    }
)


def version_in(folder, text, of=None, use=None):
    name, runtime = ("package-lock.json", "ort") if text.startswith("{") else ("Cargo.lock", "tract")
    (folder / name).write_text(text)
    lock = {"lock": name} | ({"of": of} if of else {})
    engines = {"it": {"use": use or runtime, "version": lock}}
    (folder / "s.yaml").write_text(json.dumps({"models": [{"path": "m.onnx", "engines": engines}]}))
    (job,) = make_plan(load_suites([folder / "s.yaml"]), Selection()).jobs
    return job.engines["it"].version


@pytest.mark.parametrize(
    ("text", "of", "version"),
    [
        (tract("0.22.1"), None, "0.22.1"),
        (crate("tract-nnef", "0.21.13"), None, "0.21.13"),
        (tract("0.22.1") + crate("tract-core", "0.20.0"), None, "0.22.1"),
        (TWO_RELEASES, "app", "0.22.1"),
        (TWO_RELEASES, "vad", "0.21.13"),
        (npm(**{ORT: {"version": "1.22.0-dev.20250409-89f8"}}), None, "1.22.0-dev.20250409-89f8"),
        (npm(**{"node_modules/ort": {"name": "onnxruntime-node", "version": "1.24.1"}}), None, "1.24.1"),
        (NESTED, "app", "1.24.1"),
        (NESTED, "@a/b", "1.21.0"),
    ],
    ids=range(9),
)
def test_the_release_is_read(tmp_path, text, of, version):
    assert version_in(tmp_path, text, of) == version


@pytest.mark.parametrize(
    ("text", "of", "words"),
    [
        (TWO_RELEASES, None, r"0\.21\.13 \(for vad\), 0\.22\.1 \(for app\).*`of`"),
        (TWO_RELEASES, "ap", 'Did you mean "app"'),
        (tract("0.22.1", f"{GIT}#abc"), None, "tract-onnx from git.*use: command"),
        (tract("0.22.1", kernels=None), None, "tract-linalg from a path"),
        (
            crate("tract-onnx", "0.22.1", needs=["tract-core"]) + crate("tract-core", "0.22.2"),
            None,
            "joins tract-onnx 0.22.1 with tract-core 0.22.2",
        ),
        (
            crate("app", source=None, needs=[f"tract-onnx 0.22.1 ({GIT})"])
            + crate("tract-onnx", "0.22.1")
            + crate("tract-onnx", "0.22.1", f"{GIT}#abc"),
            "app",
            "from git",
        ),
        (crate("serde"), None, "has no tract-onnx"),
        (crate("tract-onnx", "1 --pre"), None, "is no release"),
        ("<<<<<<< HEAD", None, "not a valid lock file"),
        (NESTED, None, "more than once"),
        (npm(**{ORT: {"version": "1.24.1", "resolved": "file:ort.tgz"}}), None, "from a path"),
        (npm(**{ORT: {"link": True, "resolved": "ort"}, "ort": {"version": "1.24.1"}}), None, "from a path"),
        ('{"lockfileVersion": 1}', None, "npm 7 or later"),
    ],
    ids=range(13),
)
def test_a_lock_that_names_no_one_release_is_refused_at_its_line(tmp_path, text, of, words):
    with pytest.raises(SuiteError, match=rf"s\.yaml:1: .*version\.lock: .*{words}"):
        version_in(tmp_path, text, of)


def test_the_ort_crate_does_not_pass_for_onnx_runtime(tmp_path):
    with pytest.raises(SuiteError, match="Write the release itself"):
        version_in(tmp_path, crate("ort", "2.0.0"), use="ort")


ANY_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "1.2.3", "git", "onnxruntime-node"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from([ORT, "version", "name", "link", "resolved", "dependencies"]), inner
        )
    ),
)


@given(ANY_JSON)
def test_a_damaged_lock_gives_a_release_or_a_message(tmp_path_factory, packages):
    (path := tmp_path_factory.mktemp("lock") / "package-lock.json").write_text(
        json.dumps({"packages": packages})
    )
    try:
        assert locked_version(str(path), runtime_for("ort"), None)[0].isdigit()
    except LockError as error:
        assert str(path) in str(error)


def test_the_locked_release_runs_and_the_lock_is_found_from_the_suite_that_names_it(tmp_path, run):
    build(tmp_path / "m.onnx")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/Cargo.lock").write_text(tract("0.22.1"))
    (tmp_path / "app/base.yaml").write_text("defaults: {engines: {tract: {version: {lock: Cargo.lock}}}}")
    case = run("{extends: app/base.yaml, models: [{path: m.onnx}]}")["parity[tract]"]
    assert (case.outcome, case.versions["tract"]) == ("passed", "tract 0.22.1")
