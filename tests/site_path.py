"""Makes what lies in tests/site count as installed, for the tests and for each process that they start."""

import os
import sys
from pathlib import Path

SITE = Path(__file__).parent / "site"


def python_path_with(folder):
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))


def pytest_configure():
    sys.path.append(str(SITE))
    os.environ["PYTHONPATH"] = python_path_with(SITE)
