"""`golden`: compares an engine's outputs with those in a golden file."""

from parity_run.checks.core.agreement import Agreement
from parity_run.errors import some
from parity_run.results import OutputResult

_MAX_NAMES = 20


class GoldenCheck(Agreement):
    stored = True

    def observe(self) -> None:
        run, golden = self.run, self.run.feed.golden
        assert golden
        got, last = run.get_outputs(self.label), run.step == run.feed.steps - 1
        found = {name: golden.output(name, run.step, last) for name in self.rules.names}
        trusted = {name: values for name, values in found.items() if values is not None}
        if not trusted and not last:
            return self.judge(got, {}, [])
        problems = list(self.rules.present(got, self.label))
        unmatched = golden.unmatched([*found, *self.open_job.signature.names]) if last else []
        recorded = golden.find_recorded_names() if unmatched else set()
        for name in [*golden.surplus, *(name for name in unmatched if name in recorded)]:
            problems.append(
                OutputResult(name, "missing", f'output "{name}": it is stored, and the model lacks it')
            )
        if unstored := [name for name in found if name not in trusted]:
            problems += self._without_stored_values(unstored)
        if unchecked := [name for name in unmatched if name not in recorded]:
            self.notes.append(
                f"stored, but neither an input nor an output, so unchecked: {some(unchecked, _MAX_NAMES)}"
            )
        self.judge(got, trusted, problems)
        if self._failure and self.engine.pulse:
            self.notes.append("a pulsed engine sees zeros after the signal, so its last frames can differ")
        return None

    def _without_stored_values(self, names: list[str]) -> list[OutputResult]:
        if self.job.model.golden and self.job.model.golden.allow_missing:
            note = f"unchecked, since the golden file has no value: {some(names, _MAX_NAMES)}"
            if note not in self.notes:
                self.notes.append(note)
            return []
        advice = "the golden file has no value for it. Record it again, or set `golden.allow_missing`"
        return [OutputResult(name, "extra", f'output "{name}": {advice}') for name in names]
