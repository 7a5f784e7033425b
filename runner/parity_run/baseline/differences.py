"""The releases, settings and files in which two runs differ."""

from collections.abc import Iterator, Mapping

from parity_run.results import Difference, ModelRecord, Run


def differences_of(then: Run, now: Run) -> list[Difference]:
    """What many models share is told once."""
    found = [
        Difference(name, then.environment[name], value)
        for name, value in now.environment.items()
        if then.environment.get(name, value) != value
    ]
    models_by_change: dict[tuple[str, str | None, str | None], dict[str, None]] = {}
    for model, change in (*_of_releases(then, now), *_of_models(then.models, now.models)):
        models_by_change.setdefault(change, {})[model] = None
    return found + [Difference(*change, models=list(models)) for change, models in models_by_change.items()]


_Changed = tuple[str, tuple[str, str | None, str | None]]
"""A model, with what changed, from what, and to what."""


def _of_releases(then: Run, now: Run) -> Iterator[_Changed]:
    before = _releases(then)
    for (model, label), release in _releases(now).items():
        if before.get((model, label), release) != release:
            yield model, (f"release of {label}", before[model, label], release)


def _releases(run: Run) -> dict[tuple[str, str], str]:
    return {
        (f"{case.suite}.{case.model}", label): release
        for case in run.cases
        for label, release in case.versions.items()
    }


def _of_models(then: Mapping[str, ModelRecord], now: Mapping[str, ModelRecord]) -> Iterator[_Changed]:
    for model, record in now.items():
        if model in then:
            before, after = _described(then[model]), _described(record)
            for name in before | after:
                if before.get(name) != after.get(name):
                    yield model, (name, before.get(name), after.get(name))


def _described(record: ModelRecord) -> dict[str, str]:
    files = {f"file {file.path}": f"{file.size:,} bytes, sha256 {file.sha256[:12]}" for file in record.files}
    return record.settings | files
