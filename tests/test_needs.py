import os
import subprocess
import sys

import pytest

from conftest import ROOT


@pytest.mark.parametrize(
    ("need", "options", "outcome", "words"),
    [
        ("rust", [], "1 skipped", "needs cargo on the PATH and rustc on the PATH"),
        ("rust", ["--require-needs"], "1 error", "needs cargo on the PATH"),
        ("pytorch", ["--require-needs"], "1 passed", ""),
        ("rsut", [], "1 error", "is not among the needs"),
    ],
)
def test_what_is_missing_is_named_and_skips_unless_it_is_required(tmp_path, need, options, outcome, words):
    (tmp_path / "test_it.py").write_text(f"import pytest\n@pytest.mark.needs({need!r})\ndef test_it(): pass")
    (tmp_path / "torch.py").touch()
    (tmp_path / "onnxscript.py").touch()
    environment = os.environ | {
        "PATH": str(tmp_path),
        "PYTHONPATH": str(ROOT / "tests"),
        "PYTEST_ADDOPTS": "",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "needs", "-ra", *options]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    assert outcome in done.stdout
    assert words in done.stdout
