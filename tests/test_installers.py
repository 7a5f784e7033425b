"""Each installer reads its own settings. Every index here is served on loopback."""

import base64
import io
import os
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from parity_run.engines import Runtime
from parity_run.errors import UnusableError
from parity_run.sources import wheels
from parity_run.sources.environments import interpreter_for
from parity_run.sources.release_list import releases_of

DEMO = type("Demo", (Runtime,), {"package": "demo", "no_wheel_hint": "Build a driver."})()
PASSWORD = "Basic " + base64.b64encode(b"me:SECRET").decode()


def wheel_of(name, build, version="1.0.0"):
    archive, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(archive, "w") as wheel:
        wheel.writestr(f"{name}.py", f"print({build!r})")
        wheel.writestr(f"{name}-1.0.0.data/data/share/m.onnx", build)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return archive.getvalue()


class Indexes(BaseHTTPRequestHandler):
    """/public, /patched and /secret each have their own build. The last wants a password."""

    def do_GET(self):
        _, index, name, file = self.path.split("/")
        link = f'<a href="{name}-1.0.0-py3-none-any.whl">{name}-1.0.0-py3-none-any.whl</a>'
        body = wheel_of(name, index) if file else link.encode()
        self.send_response(401 if index == "secret" and self.headers["Authorization"] != PASSWORD else 200)
        self.send_header("Content-Type", "application/zip" if file else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *words):
        pass


@pytest.fixture
def url(tmp_path, monkeypatch):
    for name in os.environ:
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PARITY_RUN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name in ("PIP_NO_CACHE_DIR", "UV_NO_CACHE", "UV_NO_CONFIG"):
        monkeypatch.setenv(name, "1")
    wheels._wheel.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Indexes) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}/public\n")
        yield url
        server.shutdown()


def builds():
    """That of `version`, and that of `source.wheel`."""
    python = interpreter_for(DEMO, "1.0.0", offline=False)
    wheels._wheel.cache_clear()
    wheels.extract("demo==1.0.0", "demo-1.0.0.data/data/share/m.onnx", copy := io.BytesIO())
    return {subprocess.check_output([python, "-m", "demo"], text=True).strip(), copy.getvalue().decode()}


def test_uv_index_wins_over_the_default_one_and_over_what_that_left_in_the_cache(url, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/public")
    assert builds() == {"public"}
    monkeypatch.setenv("UV_INDEX", f"{url}/patched")
    assert builds() == {"patched"}


def test_a_named_index_has_its_credentials(url, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"team={url}/secret")
    with pytest.raises(UnusableError, match="Build a driver"):
        builds()
    monkeypatch.setenv("UV_INDEX_TEAM_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_TEAM_PASSWORD", "SECRET")
    monkeypatch.setenv("UV_REQUIRE_HASHES", "1")
    assert builds() == {"secret"}


def test_uv_lists_the_releases_that_it_would_install(url, tmp_path, monkeypatch):
    for version in ("0.9", "1.0.0", "1.1rc1", "1.10"):
        (tmp_path / f"demo-{version}-py3-none-any.whl").write_bytes(wheel_of("demo", "local", version))
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/public")
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    assert list(map(str, releases_of("demo"))) == ["0.9", "1.0.0", "1.10"]


def test_pip_reads_its_install_section_but_not_what_concerns_your_own_environment(url, tmp_path, monkeypatch):
    with open(tmp_path / "pip.conf", "a") as settings:
        settings.write(f"[install]\nindex-url = {url}/patched\nuser = true\n")
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    assert builds() == {"patched"}
