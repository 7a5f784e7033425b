"""Downloads over HTTP."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from time import sleep, time
from typing import IO
from urllib.parse import quote

import httpx2
from socksio import SOCKSError

from parity_run.addresses import public_url
from parity_run.sources.failures import FetchError, last_words

CONNECT_SECONDS = 10.0
STALL_SECONDS = 20.0
PAUSES = (0.5, 1.0, 2.0)
"""Seconds before each further try."""
LONGEST_WAIT = 301
"""The Hugging Face hub counts requests over five minutes."""

_UNTOLD_WAIT = 10
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class _PassingError(Exception):
    """A failure that another try may not meet."""

    def __init__(self, reason: str, wait: int = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def beside(url: str, name: str) -> str:
    """The address of the file `name` in the folder of `url`. The query stays, since it may grant access."""
    address, mark, query = url.partition("#")[0].partition("?")
    return f"{address.rpartition('/')[0]}/{quote(name)}{mark}{query}"


def download(
    url: str, headers: dict[str, str], copy: IO[bytes], advance: Callable[[int, int | None], None]
) -> str:
    """Replace the content of `copy` with the bytes that `url` sends. Returns their Content-Encoding."""
    pauses = list(PAUSES)
    while True:
        try:
            return _transfer(url, headers, copy, advance)
        except _PassingError as error:
            trouble = f"{public_url(url)}: {error}"
            if error.wait > LONGEST_WAIT:
                raise FetchError(f"{trouble} (the server asks to wait {error.wait:,} s)") from None
            if not pauses:
                raise FetchError(f"{trouble} ({len(PAUSES) + 1} tries)") from None
            if error.wait > _UNTOLD_WAIT:
                print(f"Waiting {error.wait} s, as the server asks. {trouble}", file=sys.stderr)
            sleep(max(pauses.pop(0), error.wait))
        except FetchError as error:
            raise FetchError(f"{public_url(url)}: {error}") from None


def decode(sent: IO[bytes], encoding: str, target: IO[bytes]) -> None:
    """Stops at what is not so encoded, which the checksum then shows."""
    sent.seek(0)
    chunks = iter(partial(sent.read, 2**16), b"")
    with suppress(httpx2.DecodingError):
        target.writelines(
            httpx2.Response(200, headers={"Content-Encoding": encoding}, content=chunks).iter_bytes()
        )


def _client() -> httpx2.Client:
    try:
        return httpx2.Client(
            follow_redirects=True, timeout=httpx2.Timeout(STALL_SECONDS, connect=CONNECT_SECONDS)
        )
    except ValueError, httpx2.InvalidURL:  # its text may quote a password
        raise FetchError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http, https, socks5 or socks5h address, "
            "or NO_PROXY is not a list of hosts"
        ) from None
    except OSError as error:
        raise FetchError(f"cannot read the certificates of SSL_CERT_FILE: {error.strerror}") from None


def _transfer(
    url: str, headers: dict[str, str], copy: IO[bytes], advance: Callable[[int, int | None], None]
) -> str:
    copy.seek(0)
    copy.truncate()
    headers = {"Accept-Encoding": "identity", **headers}
    try:
        with _client() as client, client.stream("GET", url, headers=headers) as response:
            _check_status(response)
            total = _number(response.headers.get("Content-Length", "")) or None
            for chunk in response.iter_raw():
                copy.write(chunk)
                advance(response.num_bytes_downloaded, total)
            return str(response.headers.get("Content-Encoding", ""))
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise FetchError(f"cannot connect: {error}") from None
    except (httpx2.ProxyError, SOCKSError) as error:
        raise FetchError(f"the proxy failed: {last_words(str(error))}") from None
    except httpx2.TimeoutException:
        raise _PassingError(f"the server sent nothing for {STALL_SECONDS:g} s") from None
    except httpx2.NetworkError, httpx2.RemoteProtocolError:
        raise _PassingError("the connection was cut") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        # The text of these errors quotes parts of the address or of a header.
        raise FetchError(f"the request failed ({type(error).__name__})") from None


def _check_status(response: httpx2.Response) -> None:
    code = response.status_code
    status = f"HTTP {code} {httpx2.codes.get_reason_phrase(code)}"
    if said := response.headers.get("X-Error-Message"):  # the hub tells a gated model from a wrong name
        status += f": {last_words(said)}"
    if code in _PASSING_STATUSES:
        raise _PassingError(status, _asked_wait(response.headers))
    if not response.is_success:
        raise FetchError(status)


def _asked_wait(headers: httpx2.Headers) -> int:
    """In seconds."""
    if "RateLimit" in headers:
        with suppress(Exception):  # importing huggingface_hub fails on an invalid HF_* variable
            from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

            if (limit := parse_ratelimit_headers(headers)) and not limit.remaining:
                return limit.reset_in_seconds + 1  # it is rounded down
    asked = headers.get("Retry-After", "")
    if until := _moment(asked):
        return math.ceil(until - (_moment(headers.get("Date", "")) or time()))  # our clock may be wrong
    return _number(asked)


def _moment(header: str) -> int | None:
    with suppress(ValueError, OverflowError):
        return mktime_tz(parts) if (parts := parsedate_tz(header)) else None
    return None


def _number(header: str) -> int:
    return int(header[:18]) if header.isdecimal() else 0
