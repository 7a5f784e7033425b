"""`parity-run bisect`."""

import math
import os
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build, fault_entry
from parity_run.bisection import narrowed

RUNTIME = """
from parity_run.engines import Runtime, Session


class Negation(Session):
    def run(self, inputs):
        import demo

        return [demo.OFFSET - inputs["x"]]


class Demo(Runtime):
    package = "demo"

    def release(self):
        import demo

        return f"demo {demo.RELEASE}"

    def open(self, request, stage):
        return Negation()
"""


@given(st.lists(st.booleans(), max_size=200), st.data())
def test_the_search_finds_the_change_in_a_logarithmic_number_of_installs(inner, data):
    available = [True, *inner, True]
    change = data.draw(st.integers(1, len(available) - 1))
    asked = []

    def fails(release):
        asked.append(release)
        return release >= change if available[release] else None

    had = [release for release, there in enumerate(available) if there]
    expected = max(one for one in had if one < change), min(one for one in had if one >= change)
    assert narrowed(range(len(available)), fails) == expected
    assert len(set(asked)) == len(asked)
    assert sum(available[release] for release in asked) <= math.ceil(math.log2(len(available)))


def wheel(folder, name, version, files, metadata=""):
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
        for path, text in files.items():
            archive.writestr(path, text)


@pytest.fixture
def demo(tmp_path, cli):
    """A runtime whose releases lie in a folder, with a numpy that points at the installed one."""
    import numpy

    (shelf := tmp_path / "shelf").mkdir()
    wheel(shelf, "numpy", "1.0", {"numpy.pth": os.path.dirname(os.path.dirname(numpy.__file__))})
    for release, offset in {"1.0.0": 0, "1.1": 0, "1.1.1": 1, "1.2.0": 1}.items():
        wheel(shelf, "demo", release, {"demo.py": f"RELEASE, OFFSET = {release!r}, {offset}"})
    wheel(shelf, "demo", "1.1.0.1", {}, "Requires-Dist: absent\n")
    wheel(shelf, "demo", "1.1.0.2", {"demo.py": "raise ImportError('built for another system')"})
    (info := tmp_path / "site/demo_runtime-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: demo-runtime\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[parity_run.runtimes]\ndemo = demo_runtime:Demo\n")
    (tmp_path / "site/demo_runtime.py").write_text(RUNTIME)
    build(tmp_path / "m.onnx", "(float[4] x) => (float[4] y) { y = Neg(x) }")
    (tmp_path / "s.yaml").write_text("models: [{path: m.onnx, engines: {demo: {expect: {mismatch: true}}}}]")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    environment |= {
        "PARITY_RUN_CACHE": str(tmp_path / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "UV_FIND_LINKS": shelf.as_uri(),
        "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(tmp_path / "site")]),
    }
    return lambda good, bad: cli(
        "bisect", "s.yaml", "--engine", "demo", "--good", good, "--bad", bad, env=environment
    )


def test_it_steps_over_releases_that_cannot_be_installed_or_imported(demo):
    done = demo("1.0", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-3:] == [
        "Last good release: demo 1.1",
        "Not to be had, though the failure may have begun there: demo 1.1.0.1, demo 1.1.0.2",
        "First bad release: demo 1.1.1",
    ]
    for good, bad, words in [
        ("1.1.1", "1.2.0", "fails on demo 1.1.1 too"),
        ("1.0.0", "1.1.0", "every selected case passes on demo 1.1.0"),
        ("1.0.0", "1.1.0.2", "--bad: demo 1.1.0.2 cannot be had"),
    ]:
        done = demo(good, bad)
        assert (done.returncode, words in done.stdout.splitlines()[-1]) == (1, True)


def test_a_missing_model_is_no_bad_release(tmp_path, demo):
    (tmp_path / "m.onnx").unlink()
    done = demo("1.0.0", "1.2.0")
    assert (done.returncode, "cannot be run: no model file" in done.stdout) == (1, True)


@pytest.mark.parametrize(("good", "words"), [("1.2", "must be an earlier"), ("new", "is not a release")])
def test_wrong_ends_are_refused(demo, good, words):
    done = demo(good, "1.1.1")
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_real_regression_of_tract(tmp_path, cli):
    (tmp_path / "s.yaml").write_text("models:\n" + fault_entry("resize_nearest_shift"))
    done = cli("bisect", "s.yaml", "--engine", "tract", "--good", "0.22.4", "--bad", "0.23.0")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "First bad release: tract 0.23.0")
