"""Finds and names the samples of a model. Each function raises UnusableError."""

import os
from collections.abc import Iterator, Sequence

from parity_run import limits
from parity_run.errors import UnusableError
from parity_run.files import near_name
from parity_run.inputs.sample_list import SampleList
from parity_run.jobs import Sample
from parity_run.plan import paths

_IN_A_FOLDER = (".npy", ".npz", ".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")
_LONGEST_LINE = 2**24
_MARK = "\ufeff"


def file_samples(patterns: Sequence[str], folder: str, any_format: bool) -> SampleList:
    """With `any_format`, a folder gives all its files, and not only those that an input can read."""
    found: dict[str, list[str]] = {}
    for pattern in patterns:
        whole = paths.absolute(pattern, folder)
        if os.path.isdir(whole):
            pattern = os.path.join(pattern, "*")
            matched = list(filter(os.path.isfile, paths.matches("*", whole) or ()))
            if not any_format:  # JSON beside tensors or recordings is more likely their labels
                matched = _with_suffix(matched, _IN_A_FOLDER) or _with_suffix(matched, (".json",))
        elif os.path.isfile(whole):
            pattern, matched = os.path.join(pattern, "*"), [whole]  # named by its stem, brackets or not
        else:
            matched = paths.matches(pattern, folder) or []
        if not matched:
            raise UnusableError(f"no sample matches {whole}")
        found[pattern] = matched
    if sum(map(len, found.values())) > limits.SAMPLES:
        raise _too_many()
    ends = [end for matched in found.values() for end in (matched[0], matched[-1])]
    start = os.path.commonprefix(ends)  # noqa: RUF071 - as text, and of any drives
    return SampleList.of((Sample(name, path) for path, name in paths.names_of_all(found)), start)


def _with_suffix(files: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [file for file in files if file.lower().endswith(suffixes)]


def line_samples(path: str) -> SampleList:
    """Each is named by its line's number. Only where it lies is kept, so the file may be of any size."""
    try:
        samples = SampleList.of(_lines(path), path)
    except OSError as error:
        raise UnusableError(f"cannot read {path}: {error.strerror}.{near_name(path)}") from None
    if not samples:
        raise UnusableError(f"{path} has no line of text")
    return samples


def _lines(path: str) -> Iterator[Sample]:
    offset = count = 0
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE + 1), ""), 1):
            if len(line) > _LONGEST_LINE:
                raise UnusableError(f"line {number} of {path} is over {_LONGEST_LINE:,} characters long")
            if line.startswith(_MARK):  # also inside, where files were joined
                offset, line = offset + len(_MARK.encode()), line[1:]
            text = line.rstrip("\r\n")
            try:
                size = len(text.encode())
            except UnicodeEncodeError:
                size = -1
            if size < 0 or "\0" in text:
                raise UnusableError(f"line {number} of {path} is not UTF-8 text. Save the file as UTF-8")
            if text.strip():
                if (count := count + 1) > limits.SAMPLES:
                    raise _too_many()
                yield Sample(str(number), path, (offset, size))
            offset += size + len(line) - len(text)


def _too_many() -> UnusableError:
    return UnusableError(f"over the limit of {limits.SAMPLES:,} samples")
