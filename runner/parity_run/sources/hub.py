"""Files of the Hugging Face hub. Its library knows the cache, the address and the token.

The transfer is ours: the library's would keep a second copy of the file, describe this machine in its
headers, and log signed addresses.
"""

import os
from contextlib import suppress
from types import ModuleType

from parity_run.sources.failures import FetchError, NotTriedError, last_words

_TOKEN_VARIABLES = (
    "HF_TOKEN",
    "HUGGING_FACE_HUB_TOKEN",
    "HF_OIDC_ID_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
)


def cached(repo: str, file: str, revision: str | None) -> str | None:
    """Where the hub's own tools have left the file. It may be of an earlier commit."""
    with suppress(Exception):  # the library documents no error types, and a failed lookup is a cache miss
        path = _import_library().try_to_load_from_cache(repo, file, revision=revision)
        return path if isinstance(path, str) else None
    return None


def request_for(repo: str, file: str, revision: str | None) -> tuple[str, dict[str, str]]:
    """The address and the headers."""
    library = _import_library()
    if library.constants.HF_HUB_OFFLINE:
        raise NotTriedError("HF_HUB_OFFLINE is set")
    try:
        url = library.hf_hub_url(repo, file, revision=revision)
    except ValueError as error:
        raise FetchError("source.hf is not the name of a repository, such as org/model") from error
    try:
        token = library.utils.get_token_to_send(None)
    except Exception as error:  # it reads files, and may exchange or refresh a token over the network
        raise FetchError(f"the Hugging Face token lookup failed: {_format_error(error)}") from None
    return url, {"Authorization": f"Bearer {token}"} if token else {}


def _import_library() -> ModuleType:
    """Import huggingface_hub, which parses its environment variables on import. Raises FetchError."""
    try:
        import huggingface_hub.file_download
    except Exception as error:
        raise FetchError(f"huggingface_hub cannot be imported: {_format_error(error)}") from None
    return huggingface_hub


def _format_error(error: Exception) -> str:
    """Return the type of `error`, with its message if that cannot quote a token file or a request header."""
    name = type(error).__name__
    if not (isinstance(error, OSError | ImportError) or type(error).__module__.startswith("huggingface_hub")):
        return name
    message = str(error)
    for variable in _TOKEN_VARIABLES:  # a server's response may quote the token
        if token := os.environ.get(variable, "").strip():
            message = message.replace(token, f"${variable}")
    return f"{name}: {last_words(message)}"
