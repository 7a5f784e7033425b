"""The registry of checks agrees with the implementations, and imports them only on use."""

import subprocess
import sys

import pytest

from parity_run.check_registry import CHECKS
from parity_run.checks.core.loader import load_check_function, load_step_check
from parity_run.checks.core.step_check import StepCheck
from parity_run.engines.protocol import PREPARE_STEPS
from parity_run.spec import Engine, Model


@pytest.mark.parametrize("kind", CHECKS)
def test_implementation_matches_scope(kind):
    if CHECKS[kind].scope == "sweep":
        assert issubclass(load_step_check(kind), StepCheck)
    else:
        assert not isinstance(load_check_function(kind), type)


@pytest.mark.parametrize("traits", CHECKS.values(), ids=CHECKS)
def test_traits_name_existing_settings(traits):
    assert traits.model_key in (None, *Model.__dataclass_fields__)
    assert traits.engine_key in (None, *Engine.__dataclass_fields__)
    assert traits.invalid_after_step in (None, *PREPARE_STEPS)
    assert traits.prerequisite in (None, *CHECKS)
    assert bool(traits.prerequisite) == bool(traits.skip_message)


def test_worker_does_not_preload_probes_or_speed():
    program = "import sys, parity_run.execute.worker; print(*sys.modules)"
    completed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=120
    )
    modules = set(completed.stdout.split())
    assert "parity_run.checks.parity" in modules
    assert not modules & {"parity_run.checks.probe", "parity_run.checks.speed"}
