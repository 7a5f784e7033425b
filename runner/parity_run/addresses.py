"""URLs, and how they are shown without their secrets."""

import re

_ADDRESS = re.compile(r"\b\w[\w+]{1,30}://\S+|\bhttps?:/\S+", re.IGNORECASE)  # a path has lost one slash


def public_url(url: str) -> str:
    """`url` without user, password, query and fragment. It need not be well formed."""
    scheme = re.match(r"(\w[\w+]*://|https?:/)?", url)
    assert scheme
    credentials, _, rest = url[scheme.end() :].rpartition("@")
    if re.search(r"[?#]", credentials):
        return f"{scheme[0]}..."  # either a password with a "?" or a query with an "@"
    return scheme[0] + re.split(r"[?#]", rest)[0]


def is_address(path: str) -> bool:
    """Whether a URL was written where a file was asked for."""
    return bool(_ADDRESS.match(path))


def without_secrets(text: str) -> str:
    """`text` with each URL in it made public."""
    return _ADDRESS.sub(lambda url: public_url(url[0]), text)
