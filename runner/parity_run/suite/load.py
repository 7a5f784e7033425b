"""From a suite file to its models, each merged over its defaults and validated."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parity_run import limits
from parity_run.files import near_name
from parity_run.spec import Defaults, Model, SuiteFile
from parity_run.suite.document import Table, locate, read_document
from parity_run.suite.engine_keys import with_options
from parity_run.suite.merge import lay_over
from parity_run.suite.problems import Place, SuiteError, SuiteProblem
from parity_run.suite.rules import broken_rules, find_ineffective_settings
from parity_run.suite.validation import is_valid, validated
from parity_run.value_types import keys_of


@dataclass(frozen=True)
class Entry:
    """One item of `models`."""

    model: Model
    written: Table
    """The same settings as they were written, which know their places."""
    place: Place

    def place_of(self, *keys: str | int) -> Place:
        return locate(self.written, keys, self.place)


@dataclass(frozen=True)
class Suite:
    name: str
    file: str
    """As the user named it. Paths resolve from its folder."""
    entries: tuple[Entry, ...]
    command: str = ""
    """What runs it again, where naming its file is not enough."""


def load_suite(path: Path) -> Suite:
    """Raises SuiteError with every problem of the file and of those that it extends."""
    loader = _Loader()
    return loader.suite(loader.read(str(path), Place(str(path), 0)), str(path))


def suite_from_data(data: Mapping[str, Any], file: str) -> Suite:
    """A suite that a program made, as if it were stored in `file`."""
    return _Loader().suite(data, file)


class _Loader:
    def __init__(self) -> None:
        self.problems: list[SuiteProblem] = []
        self.extended: dict[str, Table] = {}

    def read(self, file: str, named_at: Place) -> Any:
        try:
            with open(file, "rb") as stream:
                content = stream.read(limits.SUITE_BYTES + 1)
        except OSError as error:
            raise self.refusal(named_at, f"cannot read {file}: {error.strerror}.{near_name(file)}") from None
        if len(content) > limits.SUITE_BYTES:
            raise self.refusal(Place(file, 1), f"larger than the limit of {limits.SUITE_BYTES >> 20} MiB.")
        return read_document(content, file, self.problems)

    def suite(self, data: Any, file: str) -> Suite:
        defaults = self.defaults(data, file, ())
        start = Place(file, 1 if isinstance(data, Table) else 0)
        models = data.get("models") or []
        if not isinstance(models, list):
            raise self.refusal(
                locate(data, ["models"], start), "expected a list: start each model with `- `."
            )
        if not models and not self.problems and not (data.get("defaults") or data.get("extends")):
            raise self.refusal(
                start, "the suite has no models. Add `models:` and under it `- path: model.onnx`."
            )
        if _size(defaults) * len(models) > limits.SUITE_VALUES:
            raise self.refusal(start, f"over the limit of {limits.SUITE_VALUES:,} values, defaults expanded.")
        entries = [
            self.entry(lay_over(defaults, model), locate(data, ["models", index], start))
            for index, model in enumerate(models)
        ]
        if self.problems:
            raise SuiteError(self.problems)
        return Suite(data.get("name") or Path(file).stem, file, tuple(filter(None, entries)))

    def defaults(self, data: Any, file: str, extending: tuple[str, ...]) -> Table:
        """Check the top of a file, and give its defaults laid over those that it extends."""
        start = Place(file, 1)
        if not isinstance(data, Mapping):
            raise self.refusal(
                start, "a suite is a mapping that has `models:`, and under it `- path: model.onnx`."
            )
        top = {key: value for key, value in data.items() if key not in ("models", "defaults")}
        bases: Iterable[str] = ()
        if not top.keys() <= {"name"} or not isinstance(top.get("name", ""), str):
            bases = self.check_top(top, data, start).extends
        merged = Table()
        for index, base in enumerate(bases):
            base_file = os.path.normpath(Path(file).parent / os.path.expanduser(base.replace("\\", "/")))
            place = locate(data, ["extends", index], start)
            merged = lay_over(merged, self.base(base_file, place, (*extending, file)))
        own = data.get("defaults")
        if own is None:
            return merged
        self.check_defaults(own, data, start)
        if isinstance(own, Mapping):
            merged = lay_over(merged, own)
        for key in merged.keys() - set(keys_of(Defaults)):
            del merged[key]  # reported just above
        return merged

    def base(self, file: str, named_at: Place, extending: tuple[str, ...]) -> Table:
        real = os.path.realpath(file)
        if real in map(os.path.realpath, extending):
            raise self.refusal(named_at, f"a cycle: {' extends '.join((*extending, file))}.")
        if len(extending) > limits.NESTING:
            raise self.refusal(named_at, f"more than the limit of {limits.NESTING} files extend each other.")
        if real not in self.extended:
            self.extended[real] = self.defaults(self.read(file, named_at), file, extending)
        return self.extended[real]

    def check_top(self, top: Mapping[str, Any], data: Any, start: Place) -> SuiteFile:
        """Some of a file's keys other than `models`."""
        return validated(SuiteFile, top, data, start, self.problems, partial=True) or SuiteFile()

    def check_defaults(self, own: Any, data: Any, start: Place) -> None:
        place = locate(data, ["defaults"], start)
        defaults = with_options(lay_over(None, own), place, self.problems, partial=True)
        if not _make_a_model(defaults):
            self.check_top({"defaults": defaults}, data, start)

    def entry(self, written: Any, place: Place) -> Entry | None:
        known = len(self.problems)
        settings = with_options(written, place, self.problems, partial=False)
        model = validated(Model, settings, written, place, self.problems, partial=False)
        if model is None or len(self.problems) > known:
            return None
        entry = Entry(model, written, place)
        for keys, text in broken_rules(model):
            found = entry.place_of(*keys)
            whose = f" (For the model at {place.file_and_line}.)" if found.is_in_defaults else ""
            self.problems.append(SuiteProblem(found, text + whose))
        for keys, text in find_ineffective_settings(model):
            if not (location := entry.place_of(*keys)).is_in_defaults:  # a default may apply to other models
                self.problems.append(SuiteProblem(location, text))
        return entry

    def refusal(self, place: Place, message: str) -> SuiteError:
        return SuiteError([*self.problems, SuiteProblem(place, message)])


def _make_a_model(defaults: Any) -> bool:
    """Then they are right, and pydantic is spared the building of a second validator."""
    if not isinstance(defaults, Mapping) or not defaults.keys() <= set(keys_of(Defaults)):
        return False
    return is_valid(Model, {**defaults, "path": "model.onnx"})


def _size(data: Any) -> int:
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return 1 + sum(map(_size, children))
