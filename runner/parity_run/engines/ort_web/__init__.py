"""onnxruntime-web, through the driver in `driver/`, which lies here so that every install has it."""

import os
import re
import shutil
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

from parity_run.addresses import without_secrets
from parity_run.engines.driver import DriverCommand, DriverRuntime
from parity_run.engines.protocol import UnavailableError
from parity_run.value_types import Bounds, Many, Name, Section

Level = Literal["disabled", "basic", "extended", "all"]

_NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
_SHOWN_LINES = 6
_DRIVER = os.path.join(os.path.dirname(__file__), "driver", "driver.mjs")


@dataclass(frozen=True)
class OrtWebOptions(Section):
    backend: Literal["wasm", "webgpu"] = "wasm"
    """`wasm` runs under Node, and `webgpu` in a headless Chromium, where it must really run nodes."""
    optimization: Level = "all"
    """How far it optimises the graph."""
    layout: Literal["NCHW", "NHWC"] | None = None
    """WebGPU's `preferredLayout`. Default: the bundle's own."""
    bundle: Annotated[str, Bounds(pattern=r"^[\w.-]+\.mjs$")] | None = None
    """The file in the package's `dist` that your page imports, such as `ort.min.mjs`."""
    browser: Name | None = None
    """A Chromium or Chrome, by name or absolute path. With it, `wasm` runs there too. Starts that program."""
    browser_flags: Many[Name] = ()
    """More flags for the browser, such as those that give it a GPU."""

    def __post_init__(self) -> None:
        if self.layout and self.backend != "webgpu":
            raise ValueError("`layout` needs `backend: webgpu`")
        if self.browser_flags and self.backend != "webgpu" and not self.browser:
            raise ValueError("`browser_flags` needs `backend: webgpu` or a `browser`")


class OrtWeb(DriverRuntime[OrtWebOptions]):
    package = npm_package = "onnxruntime-web"
    default_version = "1.31"
    options = OrtWebOptions
    own_formats = "an .ort file"
    helpful_steps = ()

    def program_key(self, options: OrtWebOptions) -> Hashable:
        return tuple(_flags(options))

    def install(self, version: str, folder: str) -> None:
        import subprocess

        if not re.fullmatch(r"[0-9][0-9A-Za-z.-]*", version):
            raise UnavailableError('that is not a release, such as "1.31.0" or "1.31"')
        command = [_program("npm"), "install", *_NPM_FLAGS, f"--prefix={folder}", f"{self.package}@{version}"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").splitlines()[:_SHOWN_LINES]
            raise UnavailableError(without_secrets("\n".join(said)))

    def command(self, options: OrtWebOptions, installed: str | None) -> DriverCommand:
        assert installed
        words = (_program("node"), _DRIVER, f"--prefix={installed}", *_flags(options))
        return DriverCommand(words, installed, own_temporary_folder=True)  # for the browser's profile

    def load_options(self, options: OrtWebOptions) -> dict[str, Any]:
        return {"optimization": options.optimization} | ({"layout": options.layout} if options.layout else {})

    def is_own_format(self, path: str) -> bool:
        return path.lower().endswith(".ort")

    def may_be_built_on(self, use: str) -> bool:
        return use == "ort"

    def plainest(self) -> OrtWebOptions:
        return OrtWebOptions(optimization="disabled")

    def fallbacks(self, options: OrtWebOptions, other_release: bool) -> Iterator[OrtWebOptions]:
        if options.backend == "webgpu" and options.layout != "NCHW":
            yield replace(options, layout="NCHW")
        levels = get_args(Level)[::-1]
        for level in levels[levels.index(options.optimization) + 1 :]:
            yield replace(options, optimization=level)


def _flags(options: OrtWebOptions) -> list[str]:
    named = {"backend": options.backend, "bundle": options.bundle, "browser": options.browser}
    flags = [f"--{name}={value}" for name, value in named.items() if value]
    return flags + [f"--browser-flag={flag}" for flag in options.browser_flags]


def _program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise UnavailableError(f"`{name}` is not on PATH. Install Node.js 26, with npm")
    return path
