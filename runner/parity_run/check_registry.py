"""The registry of checks. To add a check, write its module in `checks/` and add an entry to `CHECKS`.

The entries are plain data, so that planning and the reports can read them without importing a check.
"""

from typing import TYPE_CHECKING, Literal, NamedTuple


class CheckTraits(NamedTuple):
    """The properties of one kind of case that other packages depend on."""

    implementation: str
    """`module:name`, relative to `parity_run.checks`. It is imported on first use.

    With the scope `sweep` it is a subclass of `StepCheck`, and otherwise a function of (open job, case).
    """
    scope: Literal["model", "engine", "first_point", "sweep"] = "sweep"
    """What one case covers: all engines, one engine, or one engine at the first point or at a swept value."""
    expected_from: Literal["reference", "golden"] | None = None
    """The source of the expected outputs, or None if the check compares none."""

    is_default: bool = False
    """The check runs if the suite has no `checks`."""
    model_key: str | None = None
    """A model setting that adds the check to the defaults."""
    engine_key: str | None = None
    """An engine setting that adds the check to the defaults, for that engine."""
    keys_override_checks: bool = False
    """`model_key` and `engine_key` add the check even if `checks` omits it."""

    runs_model: bool = True
    """False if the check only loads the model."""
    varies_inputs: bool = False
    """The check generates inputs beyond those of the suite, and lists them in `CaseResult.probes`."""
    is_timed: bool = False
    """The check measures warmed runs, so nothing runs concurrently and its result is never reused."""
    reports_wrong_values: bool = False
    """A failure means wrong values, although the result has no mismatching entry in `outputs`."""
    prerequisite: str | None = None
    """A kind of case whose failure on the same engine skips this check, with `skip_message`."""
    skip_message: str = ""
    invalid_after_step: str | None = None
    """A `prepare` step that makes the check inapplicable to the file that `parity-run prepare` writes."""

    @property
    def compares_suite_inputs(self) -> bool:
        """Return True if the check compares outputs on exactly the inputs that the suite specifies."""
        return self.expected_from is not None and not self.varies_inputs


CHECKS = {
    "status": CheckTraits("status:check_status", "model", is_default=True, runs_model=False),
    "load": CheckTraits("load:check_load", "engine", is_default=True, runs_model=False),
    "parity": CheckTraits("parity:ParityCheck", expected_from="reference", is_default=True),
    "probe": CheckTraits(
        "probe.check:check_probe",
        "first_point",
        expected_from="reference",
        is_default=True,
        varies_inputs=True,
        prerequisite="parity",
        skip_message="not probed, since parity already fails",
        invalid_after_step="pin",  # it would try other sizes
    ),
    "golden": CheckTraits("golden:GoldenCheck", expected_from="golden", model_key="golden"),
    "smoke": CheckTraits(
        "smoke:SmokeCheck",
        reports_wrong_values=True,
        invalid_after_step="drop_shape_hints",  # it would require the shapes that the file has dropped
    ),
    "repeat": CheckTraits("repeat:RepeatCheck", reports_wrong_values=True),
    "facts": CheckTraits("facts:FactsCheck", engine_key="ops"),
    "speed": CheckTraits(
        "speed.check:check_speed",
        "engine",
        model_key="speed",
        engine_key="speed",
        keys_override_checks=True,
        is_timed=True,
    ),
}
"""The traits of each kind of case, in the order in which a model's cases are listed."""

if TYPE_CHECKING:
    Kind = str
else:  # the suite format, the results format and their schemas accept only the registered names
    Kind = Literal[tuple(CHECKS)]
