"""How a download fails, in words that are safe to publish."""

import re

from parity_run.addresses import without_secrets


class FetchError(Exception):
    """The source cannot be reached, or does not have the file. The message holds no secret."""


class NotTriedError(FetchError):
    """The user has turned the network off."""


def last_words(output: str) -> str:
    """The end of a program's error output, on one line and with no secret of a URL in it."""
    text = re.sub(r"\?\S+", "", without_secrets(output))  # the query of a URL that is given from its path on
    return " ".join(line.strip()[:400] for line in text.strip().splitlines()[-3:])
