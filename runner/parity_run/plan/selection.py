"""Which of a suite's cases a run takes, and how it treats them."""

from dataclasses import dataclass

from parity_run.shell import command_line


@dataclass(frozen=True)
class Selection:
    keywords: str = ""
    tags: tuple[str, ...] = ()
    """A model needs one of them."""
    engines: tuple[str, ...] = ()
    reference: str | None = None
    shard: tuple[int, int] | None = None
    """Which of how many, counted from 1."""
    strict: bool = False

    def command(self, suite_file: str) -> str:
        """The command that gives the same cases, and so the start of each rerun command."""
        words = ["parity-run", f"./{suite_file}" if suite_file.startswith("-") else suite_file]
        words += [f"--engine={label}" for label in self.engines]
        words += [f"--reference={self.reference}"] if self.reference else []
        return command_line([*words, "--strict"] if self.strict else words)
