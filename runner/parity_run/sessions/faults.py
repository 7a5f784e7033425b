"""Turns an engine's error, panic or time-out into a `Fault` that holds the engine's own words apart."""

import json
import re
import signal
from collections.abc import Iterable, Mapping
from dataclasses import replace

from parity_run.process.child import Death
from parity_run.results import Fault
from parity_run.sessions.allocation import FailedAllocation, find_failed_allocation

LACK_OF_MEMORY = "for lack of memory. Use smaller inputs, or a machine with more"
_EXCEEDS_ADDRESS_SPACE = "the requested size exceeds the address space, so more memory would not help"
_LONGEST = 4000
_MIN_MASKED_LENGTH = 6
"""Shorter values, such as `1` or `false`, occur in messages by coincidence."""
_FATAL_LINE_COUNT = 3
"""Rust and QEMU each add a line after the message of a fatal error."""
_BACKTRACE = re.compile(r"\n\s*stack backtrace:", re.I)
_PANIC = re.compile(
    r"^(?:thread .*? )?panicked at (\S+?):?\n(.*?)(?=^note: |^stack backtrace:|^thread |\Z)", re.M | re.S
)


class EngineError(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault


def header_fault(label: str, reason: str) -> Fault:
    """The file that the engine was to load cannot be used."""
    return Fault(label, "header", "header", detail=reason)


def timed_out(label: str, stage: str, seconds: float) -> Fault:
    return Fault(
        label, "timeout", stage, detail=f"no end after {seconds:g} s. If it is only slow, raise `timeout`"
    )


def classify_error(label: str, stage: str, text: str, is_memory_error: bool = False) -> Fault:
    """Return the fault for the engine's error message `text`: a lack of memory, or else a rejection."""
    allocation = find_failed_allocation(text)
    if allocation and allocation.exceeds_address_space:
        return Fault(label, "refused", stage, text, _EXCEEDS_ADDRESS_SPACE)
    if allocation or is_memory_error:
        return Fault(label, "memory", stage, text if allocation else "", LACK_OF_MEMORY)
    return Fault(label, "refused", stage, text)


def is_oversized_allocation(fault: Fault, input_growth: float) -> bool:
    """Return True if `fault` is a request that a larger input does not explain.

    The engine fitted in memory on an input `input_growth` times smaller, and attention grows quadratically.
    """
    if not (allocation := find_failed_allocation(fault.text)):
        return False
    import psutil

    max_byte_count = psutil.virtual_memory().total * max(input_growth, 1) ** 2
    return allocation.exceeds_address_space or allocation.byte_count > max_byte_count


def _find_fatal_allocation(death: Death) -> FailedAllocation | None:
    """Return the failed allocation that ended the process. An earlier one may have been handled."""
    if death.status < 0 and death.status != -signal.SIGABRT:
        return None
    last_lines = _BACKTRACE.split(death.log)[0].strip().splitlines()[-_FATAL_LINE_COUNT:]
    return find_failed_allocation("\n".join(last_lines))


def fault_of_death(death: Death, label: str, stage: str, seconds: float) -> Fault:
    """`stage` is used where the child did not say its own."""
    stage = next((activity.stage for activity in death.activities), stage)
    if any(activity.overdue for activity in death.activities):
        return timed_out(label, stage, seconds)
    allocation = _find_fatal_allocation(death)
    lacks_memory = not allocation.exceeds_address_space if allocation else "std::bad_alloc" in death.log
    # Nothing but the kernel's out-of-memory killer is in the habit of sending SIGKILL.
    if death.status == -9 or lacks_memory:
        text = allocation.message if allocation else ""
        return Fault(label, "memory", stage, text, f"most likely {LACK_OF_MEMORY}")
    if death.status < 0:
        ending = next((known.name for known in signal.Signals if known == -death.status), "a signal")
    else:
        ending = f"exit status {death.status}"
    if panic := _PANIC.search(death.log):
        place = "/".join(panic[1].split("/")[-4:])
        return Fault(label, "crash", stage, panic[2].strip(), f"{ending}, after a panic at {place}")
    if allocation:
        return Fault(label, "crash", stage, allocation.message, f"{ending}; {_EXCEEDS_ADDRESS_SPACE}")
    last_words = death.log.strip().rpartition("\n")[2][-500:]
    return Fault(
        label, "crash", stage, detail=f"{ending}; it last printed: {last_words}" if last_words else ending
    )


def mask_env_values(fault: Fault, env: Mapping[str, str | None]) -> Fault:
    """Replace each value of `env` that the engine printed, whole, escaped or by line, with `${NAME}`."""
    names_by_spelling = {
        spelling: name
        for name, value in env.items()
        if value
        for part in map(str.strip, [value, *value.splitlines()])
        if len(part) >= _MIN_MASKED_LENGTH
        for spelling in (part, repr(part)[1:-1], json.dumps(part)[1:-1])
    }
    if not names_by_spelling:
        return fault
    pattern = "|".join(map(re.escape, sorted(names_by_spelling, key=len, reverse=True)))

    def mask_text(text: str) -> str:
        return re.sub(pattern, lambda match: f"${{{names_by_spelling[match[0]]}}}", text)

    return replace(fault, text=mask_text(fault.text), detail=mask_text(fault.detail))


def cleaned(fault: Fault, paths: Iterable[str]) -> Fault:
    """Without a backtrace, and without the paths that the engine only repeats."""
    text = _BACKTRACE.split(fault.text)[0]
    for path in sorted(filter(None, paths), key=len, reverse=True):
        text = text.replace(path, "...")
    text = re.sub(r"\n\s*\n", "\n", text).strip()
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"
    return replace(fault, text=text)
