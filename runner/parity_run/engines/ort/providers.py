"""Whether the execution providers that a suite names really run the model, and in which release."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parity_run.engines.ort.library import library, release
from parity_run.engines.protocol import UnavailableError


def check_available(providers: Sequence[str]) -> None:
    available = library().get_available_providers()
    for provider in providers:
        if provider not in available:
            raise UnavailableError(f"{release()} has no {provider} here, only {', '.join(available)}")


def in_use(session: Any, providers: Sequence[str]) -> dict[str, str]:
    """For reports. ORT falls back to the CPU with only a warning, and then this raises."""
    for provider in providers:
        if provider not in session.get_providers():
            raise UnavailableError(f"{provider} did not start, and the CPU would have run in its place")
    first = providers[0]
    if not hasattr(session, "get_provider_graph_assignment_info"):
        raise UnavailableError(f"{release()} cannot tell whether {first} runs any node")
    nodes: Counter[str] = Counter()
    for part in session.get_provider_graph_assignment_info():
        nodes[part.ep_name] += len(part.get_nodes())
    if first not in nodes:
        raise UnavailableError(f"{first} takes none of this model's nodes, so it would go unchecked")
    return {
        "provider": f"{first} {_release_of(first)}".strip(),
        "nodes": f"{nodes[first]} of {nodes.total()}",
    }


def _release_of(provider: str) -> str:
    """Empty where it has none but that of ONNX Runtime, or does not tell."""
    ort = library()
    for device in ort.get_ep_devices():
        version = device.ep_metadata.get("version", ort.__version__)
        if device.ep_name == provider and version != ort.__version__:
            return str(version)
    if provider == "OpenVINOExecutionProvider":  # only the name of the bundled library tells
        bundled = Path(ort.__file__).parent.glob("capi/libopenvino.so.*.*")
        return next((file.name.removeprefix("libopenvino.so.") for file in bundled), "")
    cuda = vars(ort).get("cuda_version")
    return f"for CUDA {cuda}" if cuda and provider == "CUDAExecutionProvider" else ""
