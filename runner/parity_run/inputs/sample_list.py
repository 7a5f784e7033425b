"""The samples of a data set, packed: a million of them take tens of megabytes, and pickle as two buffers."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from parity_run.jobs import Sample


@dataclass(frozen=True)
class SampleList(Sequence[Sample]):
    start: str
    """What all the paths start with."""
    records: bytes
    ends: array[int]
    """Where each record ends, after a first 0."""

    @classmethod
    def of(cls, samples: Iterable[Sample], start: str) -> SampleList:
        records, ends = bytearray(), array("q", [0])
        for name, path, line in samples:
            fields = name, path.removeprefix(start), *map(str, line or ())
            records += "\0".join(fields).encode(errors="surrogatepass")
            ends.append(len(records))
        return cls(start, bytes(records), ends)

    def __len__(self) -> int:
        return len(self.ends) - 1

    def __iter__(self) -> Iterator[Sample]:
        return map(self._unpacked, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Sample: ...

    @overload
    def __getitem__(self, index: slice) -> SampleList: ...

    def __getitem__(self, index: int | slice) -> Sample | SampleList:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._unpacked(chosen)
        return SampleList.of(map(self._unpacked, chosen), self.start)

    def _unpacked(self, position: int) -> Sample:
        record = self.records[self.ends[position] : self.ends[position + 1]]
        name, path, *line = record.decode(errors="surrogatepass").split("\0")
        return Sample(name, self.start + path, (int(line[0]), int(line[1])) if line else None)
