"""The keys under `source`."""

from dataclasses import dataclass, field
from typing import Annotated

from parity_run.files import stays_inside
from parity_run.value_types import Bounds, Name, Section, Sha256


@dataclass(frozen=True, kw_only=True)
class Source(Section):
    """Where to get a missing file: one of `hf`, `url` and `wheel`."""

    hf: Name | None = None
    """A Hugging Face repository, as `org/name`."""
    url: Annotated[str, Bounds(pattern="^https?://")] | None = None
    """An http or https address."""
    wheel: Name | None = None
    """A package on your package index, as `name==version`. It is never built or installed."""
    file: Name | None = None
    """The file inside the repository or wheel."""
    revision: Name | None = None
    """The repository's branch, tag or commit."""
    sha256: Sha256
    """The file's checksum, checked at every run."""
    with_: dict[str, Sha256] = field(default_factory=dict)
    """Files that lie beside it, such as external weights: name to checksum."""
    optional: bool = False
    """A download that fails skips the model's cases. Otherwise they are errors."""

    def __post_init__(self) -> None:
        if sum(origin is not None for origin in (self.hf, self.url, self.wheel)) != 1:
            raise ValueError("write exactly one of hf, url and wheel")
        if (self.file is None) != (self.url is not None):
            raise ValueError("hf and wheel need `file`; url takes none")
        if self.revision and not self.hf:
            raise ValueError("revision goes with hf")
        for name in self.with_:
            if not stays_inside(name):
                raise ValueError(f'"{name}" under `with` must lie inside the model\'s folder')
