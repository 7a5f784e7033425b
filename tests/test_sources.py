"""Downloads, against servers on the loopback interface."""

import gzip
import hashlib
import io
import os
import socket
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.addresses import public_url
from parity_run.jobs import Download
from parity_run.sources import web, wheels
from parity_run.sources.checksums import verify
from parity_run.sources.failures import last_words
from parity_run.sources.fetch import fetch
from parity_run.spec import Source
from socks_proxy import socks_proxy_to

MODEL = b"model bytes " * 20_000
WEIGHTS = b"weights " * 100
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX resource limits and terminals")


def sha(data):
    return hashlib.sha256(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        path = self.path.partition("?")[0]
        if self.server.mishaps:
            self.server.mishaps.pop(0)(self)
        elif path in self.server.files:
            kind = "text/html" if path.endswith("/") else "application/octet-stream"
            self.reply(200, self.server.files[path], {"Content-Type": kind})
        else:
            self.reply(404)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def cut(request):
    request.reply(200, MODEL[:100_000], {"Content-Length": len(MODEL)})


def stall(request):
    cut(request)
    request.server.stalled.set()
    request.server.closing.wait(30)


def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.mishaps, server.requests = {"/m/model.onnx": MODEL}, [], []
        server.stalled, server.closing = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


server = pytest.fixture(serve, name="server")
other_server = pytest.fixture(serve, name="other_server")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Cut the tests off from this machine's settings, and record pauses instead of making them."""
    for name in os.environ:
        if name.startswith(("PIP_", "UV_", "HF_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    wheels._wheel.cache_clear()
    made = []
    monkeypatch.setattr(web, "sleep", made.append)
    return made


@pytest.fixture
def target(tmp_path):
    return tmp_path / "models" / "model.onnx"


@pytest.fixture
def by_url(server, target):
    return Download(str(target), Source(url=f"{server.url}/m/model.onnx", sha256=sha(MODEL)))


def get(download, offline=False):
    obstacles = fetch(download, offline=offline, progress=True)
    assert set(obstacles) <= {download.path}
    return obstacles.get(download.path)


def changed(download, **keys):
    return Download(download.path, replace(download.source, **keys))


def fetch_command(download, before=""):
    code = f"""from parity_run.jobs import Download; from parity_run.sources.fetch import fetch
from parity_run.spec import Source
offline = False
{before}
print(fetch({download!r}, offline=offline, progress=True))"""
    return [sys.executable, "-c", code]


def fetch_in_process(download, before="", **options):
    command = fetch_command(download, before)
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60, **options).stdout.strip()


def test_a_missing_file_is_fetched_and_nothing_else_is_left(by_url, target, capfd):
    assert get(by_url) is None
    assert target.read_bytes() == MODEL
    assert os.listdir(target.parent) == ["model.onnx"]
    assert verify(by_url) is None
    assert capfd.readouterr() == ("", "")


def test_a_present_file_is_kept_and_verify_refuses_it(by_url, server, target):
    target.parent.mkdir()
    target.write_bytes(b"mine")
    assert get(by_url) is None
    assert (target.read_bytes(), server.requests) == (b"mine", [])
    obstacle = verify(by_url)
    assert not obstacle.missing
    assert sha(b"mine") in obstacle.reason and sha(MODEL) in obstacle.reason


def test_a_file_that_appears_during_the_download_is_kept(by_url, server, target):
    def write_then_reply(request):
        target.parent.mkdir()
        target.write_bytes(b"mine")
        request.reply(200, MODEL)

    server.mishaps = [write_then_reply]
    assert get(by_url) is None
    assert target.read_bytes() == b"mine"
    assert os.listdir(target.parent) == ["model.onnx"]


def test_a_wrong_checksum_is_an_error_and_leaves_nothing(by_url, tmp_path):
    obstacle = get(changed(by_url, sha256="0" * 64))
    assert not obstacle.missing
    assert "0" * 64 in obstacle.reason and sha(MODEL) in obstacle.reason
    assert os.listdir(tmp_path) == []


def test_offline_makes_no_request(by_url, server):
    obstacle = get(by_url, offline=True)
    assert obstacle.missing and by_url.path in obstacle.reason and "--offline" in obstacle.reason
    assert server.requests == []


@pytest.mark.parametrize(
    "mishap",
    [
        pytest.param(cut, id="cut"),
        pytest.param(stall, id="stall"),
        pytest.param(lambda request: None, id="no answer"),
        pytest.param(lambda request: request.reply(200, MODEL[:9]), id="short length"),
        pytest.param(lambda request: request.reply(200, MODEL[:9], {"Content-Length": None}), id="no length"),
        pytest.param(lambda request: request.reply(200, MODEL * 2, {"Content-Length": 10**9}), id="long"),
        pytest.param(lambda request: request.reply(503), id="503"),
    ],
)
def test_a_passing_fault_is_survived(by_url, server, target, mishap, monkeypatch):
    monkeypatch.setattr(web, "STALL_SECONDS", 1)
    server.mishaps = [mishap]
    assert get(by_url) is None
    assert target.read_bytes() == MODEL


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "soon"}, 0.5),
        ({"Retry-After": "Sun, 06 Nov 1994 08:50:19 GMT"}, 42),
        ({"Retry-After": "Sun Nov  6 08:50:19 1994"}, 42),
        ({"Retry-After": "Sun, 06 Nov 1994 08:00:00 GMT"}, 0.5),
        ({"RateLimit": '"resolvers";r=0;t=280'}, 281),
        ({"RateLimit": '"resolvers";r=5;t=280', "Retry-After": "3"}, 3),
    ],
)
def test_the_wait_that_a_server_asks_for_is_kept(by_url, server, pauses, headers, pause, capsys):
    def refuse(request):
        request.date_time_string = lambda: "Sun, 06 Nov 1994 08:49:37 GMT"
        request.reply(429, headers=headers)

    server.mishaps = [refuse]
    assert get(by_url) is None
    assert pauses == [pause]
    assert (f"Waiting {pause} s" in capsys.readouterr().err) == (pause > 10)


def test_a_longer_wait_is_an_error_at_once(by_url, server, pauses):
    server.mishaps = [lambda request: request.reply(429, headers={"Retry-After": 86400})]
    assert "asks to wait 86,400 s" in get(by_url).reason
    assert pauses == []


PACKED = gzip.compress(MODEL)


@pytest.mark.parametrize(
    ("sent", "meant"), [(PACKED, MODEL), (PACKED, PACKED), (MODEL, MODEL)], ids=["way", "stored", "untrue"]
)
def test_the_checksum_tells_what_a_gzip_encoding_meant(by_url, server, target, sent, meant):
    server.mishaps = [lambda request: request.reply(200, sent, {"Content-Encoding": "gzip"})] * 3
    assert "wrong checksum" in get(changed(by_url, sha256="0" * 64)).reason
    assert get(changed(by_url, sha256=sha(meant))) is None
    assert target.read_bytes() == meant
    assert os.listdir(target.parent) == ["model.onnx"]


@pytest.mark.parametrize("kind", ["by_url", "by_wheel"])
def test_a_socks_proxy_is_used(request, kind, server, target, monkeypatch):
    download = request.getfixturevalue(kind)
    with socks_proxy_to(server.server_port) as (address, connections):
        monkeypatch.setenv("ALL_PROXY", address)
        assert get(download) is None
    assert connections and target.read_bytes() == MODEL


@pytest.mark.parametrize("scheme", ["socks4", "socks", "socks5"])
def test_a_proxy_that_cannot_serve_is_named_without_its_password(by_url, monkeypatch, scheme):
    with socks_proxy_to(None) as (address, _):
        monkeypatch.setenv("ALL_PROXY", address.replace("socks5://", f"{scheme}://me:SECRET@"))
        reason = get(by_url).reason
    assert "proxy" in reason.partition("downloaded")[2].lower() and "SECRET" not in reason


def test_a_lasting_fault_is_given_up(by_url, server, tmp_path):
    server.mishaps = [cut] * 10
    obstacle = get(by_url)
    assert not obstacle.missing and "cut (4 tries)" in obstacle.reason
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_final_and_shows_no_secret(by_url, server, status):
    server.mishaps = [lambda request: request.reply(status)]
    url = server.url.replace("//", "//me:SECRET@") + "/m/model.onnx?token=SECRET#SECRET"
    obstacle = get(changed(by_url, url=url))
    assert not obstacle.missing and by_url.path in obstacle.reason
    assert f"{server.url}/m/model.onnx: HTTP {status}" in obstacle.reason
    assert "SECRET" not in obstacle.reason
    ((path, headers),) = server.requests
    assert path.endswith("?token=SECRET") and headers["Authorization"].startswith("Basic ")


def test_no_server_is_final(by_url, pauses):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        obstacle = get(changed(by_url, url=f"http://127.0.0.1:{unheard.getsockname()[1]}/m"))
    assert not obstacle.missing and "cannot connect" in obstacle.reason
    assert pauses == []


@pytest.mark.parametrize("password", ["SECRET/x", "SECRET?x", "SECRET#x"])
def test_a_malformed_address_shows_no_secret(by_url, server, password):
    obstacle = get(changed(by_url, url=server.url.replace("//", f"//me:{password}@")))
    assert "InvalidURL" in obstacle.reason and "SECRET" not in obstacle.reason


@given(st.lists(st.sampled_from(["SECRET", *"@:/?#=& "])).map("".join))
def test_no_password_or_query_is_published(secret):
    assert "SECRET" not in public_url(f"https://me:{secret}@host/file?key={secret}")
    assert "SECRET" not in public_url(f"https://host/file?key={secret}")


def test_a_programs_words_lose_their_secrets():
    said = "WARNING: broken: /simple/x/?key=SECRET\nERROR: no https://SECRET@host/x.whl?key=SECRET here\n"
    assert last_words(said) == "WARNING: broken: /simple/x/ ERROR: no https://host/x.whl here"


def test_runs_that_fetch_the_same_file_do_not_collide(by_url, server, target):
    together = threading.Barrier(3, timeout=60)
    server.mishaps = [lambda request: (together.wait(), request.reply(200, MODEL))] * 3
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fetch_in_process, [by_url] * 3)) == ["{}"] * 3
    assert target.read_bytes() == MODEL
    assert os.listdir(target.parent) == ["model.onnx"]


def test_a_kill_midway_leaves_nothing(by_url, server, tmp_path):
    server.mishaps = [stall]
    with subprocess.Popen(fetch_command(by_url)) as run:
        assert server.stalled.wait(60)
        run.kill()
    assert os.listdir(tmp_path) == []


@posix_only
def test_a_failed_write_is_an_error_and_leaves_nothing(by_url, tmp_path):
    said = fetch_in_process(by_url, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (100_000, 100_000))")
    assert "cannot write" in said and "missing=False" in said
    assert os.listdir(tmp_path) == []


@posix_only
def test_a_terminal_shows_progress(by_url, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    assert fetch_in_process(by_url._replace(path=str(tmp_path / "[red].onnx")), stderr=terminal) == "{}"
    os.close(terminal)
    assert b"Fetching [red].onnx" in os.read(screen, 65536)
    os.close(screen)


def test_companions_are_fetched_and_verified(by_url, server, target):
    server.files["/m/data/w%201.bin"] = WEIGHTS
    download = changed(by_url, with_={"data/w 1.bin": sha(WEIGHTS)})
    weights = target.parent / "data" / "w 1.bin"
    assert get(download) is None and verify(download) is None
    weights.write_bytes(b"damaged")
    obstacle = verify(download)
    assert not obstacle.missing and str(weights) in obstacle.reason
    weights.unlink()
    assert verify(download).missing
    assert str(weights) in get(download, offline=True).reason
    assert get(download) is None
    assert weights.read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("model", "weights"), [(MODEL, b"other"), (b"other", WEIGHTS)], ids=["with", "model"]
)
def test_one_wrong_file_keeps_all_out(by_url, server, tmp_path, model, weights):
    server.files = {"/m/model.onnx": model, "/m/w.bin": weights}
    assert not get(changed(by_url, with_={"w.bin": sha(WEIGHTS)})).missing
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{folder}/w.bin", "C:w.bin", ""])
def test_a_companion_stays_in_the_models_folder(by_url, tmp_path, name):
    with pytest.raises(ValueError, match="must lie inside the model's folder"):
        changed(by_url, with_={name.format(folder=tmp_path): sha(WEIGHTS)})


@pytest.fixture
def by_hub(server, target, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_TOKEN", "hf_SECRET")
    server.files = {"/org/net/resolve/v2/onnx/m.onnx": MODEL, "/org/net/resolve/v2/onnx/w.bin": WEIGHTS}
    return Download(str(target), Source(hf="org/net", file="onnx/m.onnx", revision="v2", sha256=sha(MODEL)))


def test_the_hub_is_asked_for_the_files_alone(by_hub, server, target):
    assert fetch_in_process(changed(by_hub, with_={"w.bin": sha(WEIGHTS)})) == "{}"
    assert sorted(os.listdir(target.parent)) == ["model.onnx", "w.bin"]
    assert [headers["Authorization"] for _, headers in server.requests] == ["Bearer hf_SECRET"] * 2


def test_the_hubs_token_does_not_follow_a_redirect(by_hub, server, other_server):
    server.mishaps = [
        lambda request: request.reply(302, headers={"Location": f"{other_server.url}/m/model.onnx"})
    ]
    assert fetch_in_process(by_hub) == "{}"
    assert [headers["Authorization"] for _, headers in other_server.requests] == [None]


def test_the_hubs_own_offline_switch_is_obeyed(by_hub, server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE is set" in fetch_in_process(by_hub)
    assert server.requests == []


@pytest.fixture
def run_hub_suite(by_hub, server, tmp_path, cli):
    """Run a suite of one hub model and one local model, and return each model's JUnit error message."""
    model = build(tmp_path / "local.onnx").read_bytes()
    server.files["/org/net/resolve/main/m.onnx"] = model
    (tmp_path / "s.yaml").write_text(f"""
        defaults: {{checks: parity}}
        models:
          - {{path: remote.onnx, source: {{hf: org/net, file: m.onnx, sha256: {sha(model)}}}}}
          - {{path: local.onnx}}
        """)

    def run_suite(**variables):
        done = cli("s.yaml", "--junit", "junit.xml", env=os.environ | variables)
        junit = (tmp_path / "junit.xml").read_text()
        assert "SECRET" not in junit + done.stdout + done.stderr
        cases = ElementTree.fromstring(junit).iter("testcase")
        errors = {case.get("classname"): case.findtext("error") for case in cases}
        assert (errors["s.local"], done.returncode) == (None, int(bool(errors["s.remote"])))
        return errors["s.remote"]

    return run_suite


def test_missing_oidc_id_token_is_an_error_of_that_model(run_hub_suite, server):
    assert "OIDCError" in run_hub_suite(HF_OIDC_RESOURCE="org/net")
    assert server.requests == []


@pytest.mark.parametrize(
    ("status", "body"),
    [(401, b'{"error": "invalid token id_SECRET"}'), (200, b"{}"), (200, b"not JSON")],
)
def test_failed_oidc_exchange_is_an_error_of_that_model(run_hub_suite, server, status, body):
    server.mishaps = [lambda request: request.reply(status, body, {"Content-Type": "application/json"})]
    assert "token lookup failed" in run_hub_suite(HF_OIDC_RESOURCE="org/net", HF_OIDC_ID_TOKEN="id_SECRET")


def test_token_from_oidc_exchange_is_sent(run_hub_suite, server):
    server.files["/oauth/token"] = b'{"access_token": "exchanged_SECRET"}'
    assert run_hub_suite(HF_OIDC_RESOURCE="org/net", HF_OIDC_ID_TOKEN="id_SECRET") is None
    assert server.requests[-1][1]["Authorization"] == "Bearer exchanged_SECRET"


def test_undecodable_token_file_is_an_error_of_that_model(run_hub_suite, tmp_path):
    (tmp_path / "token").write_text("hf_SECRET", "utf-16")
    assert "UnicodeDecodeError" in run_hub_suite(HF_TOKEN="", HF_TOKEN_PATH=str(tmp_path / "token"))


def test_invalid_hub_variable_is_an_error_of_that_model(run_hub_suite):
    assert "cannot be imported" in run_hub_suite(HF_HUB_ETAG_TIMEOUT="ten")


def test_failed_cache_lookup_is_a_cache_miss(by_hub):
    before = "import huggingface_hub; huggingface_hub.try_to_load_from_cache = lambda *_, **__: 1 / 0"
    assert fetch_in_process(by_hub, before) == "{}"


def test_the_hubs_own_explanation_is_shown(by_hub, server):
    said = "Access to model org/net is restricted. Visit https://hub.test/org/net?key=SECRET to ask."
    server.mishaps = [lambda request: request.reply(403, headers={"X-Error-Message": said})]
    reason = fetch_in_process(by_hub)
    assert "HTTP 403 Forbidden: Access to model org/net is restricted" in reason and "SECRET" not in reason


@pytest.mark.parametrize("switch", ["--offline", "HF_HUB_OFFLINE", None])
def test_a_warm_hub_cache_serves_what_has_the_right_checksum(by_hub, server, tmp_path, monkeypatch, switch):
    repository = tmp_path / "hub/hub/models--org--net"
    (cached := repository / "snapshots" / ("c" * 40) / "onnx/m.onnx").parent.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/v2").write_text("c" * 40)
    if switch == "HF_HUB_OFFLINE":
        monkeypatch.setenv(switch, "1")
    before = f"offline = {switch == '--offline'}"
    cached.write_bytes(MODEL)
    assert fetch_in_process(by_hub, before) == "{}"
    assert (Path(by_hub.path).read_bytes(), server.requests) == (MODEL, [])
    os.remove(by_hub.path)
    cached.write_bytes(b"an earlier commit")
    assert (switch or "{}") in fetch_in_process(by_hub, before)
    assert len(server.requests) == os.path.exists(by_hub.path) == (not switch)


WHEEL = "demo-1.0-py3-none-any.whl"


def publish(server, name, content):
    server.files = {"/simple/demo/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": content}


@pytest.fixture
def by_wheel(server, target, monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        wheel.writestr("demo/data/m.onnx", MODEL)
        wheel.writestr("demo/data/w.bin", WEIGHTS)
        metadata = (
            "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\nRequires-Dist: absent\nRequires-Python: <3\n"
        )
        wheel.writestr("demo-1.0.dist-info/METADATA", metadata)
        wheel.writestr(
            "demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("demo-1.0.dist-info/RECORD", "")
    publish(server, WHEEL, archive.getvalue())
    monkeypatch.setenv("PIP_INDEX_URL", server.url.replace("//", "//me:SECRET@") + "/simple")
    return Download(str(target), Source(wheel="demo==1.0", file="demo/data/m.onnx", sha256=sha(MODEL)))


def test_a_wheel_is_downloaded_once_for_all_its_files(by_wheel, server, target):
    assert get(changed(by_wheel, with_={"w.bin": sha(WEIGHTS)})) is None
    assert get(by_wheel._replace(path=str(target.with_name("twin.onnx")))) is None
    obstacle = get(changed(by_wheel, file="demo/m.onnx")._replace(path=str(target.with_name("x"))))
    assert not obstacle.missing and 'Did you mean "demo/data/m.onnx"?' in obstacle.reason
    assert sorted(os.listdir(target.parent)) == ["model.onnx", "twin.onnx", "w.bin"]
    assert [path for path, _ in server.requests].count(f"/{WHEEL}") == 1


def test_a_wheel_survives_a_busy_index_and_a_cut(by_wheel, server, target):
    wheel = server.files[f"/{WHEEL}"]
    server.mishaps = [
        lambda request: request.reply(429, headers={"Retry-After": 1}),
        lambda request: request.reply(200, server.files["/simple/demo/"], {"Content-Type": "text/html"}),
        lambda request: request.reply(200, wheel[:999], {"Content-Length": len(wheel)}),
    ]
    assert get(by_wheel) is None
    assert target.read_bytes() == MODEL


@pytest.mark.parametrize("variable", ["UV_DEFAULT_INDEX", "UV_INDEX_URL"])
def test_uvs_index_is_used(by_wheel, server, other_server, tmp_path, monkeypatch, variable):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {other_server.url}/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{other_server.url}/extra")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv(variable, f"{server.url}/simple")
    assert get(by_wheel) is None
    assert [path for path, _ in other_server.requests] == []


def test_a_source_package_is_never_built(by_wheel, server, monkeypatch):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as package:
        package.addfile(tarfile.TarInfo("demo-1.0/setup.py"))
    publish(server, "demo-1.0.tar.gz", archive.getvalue())
    monkeypatch.setenv("PIP_NO_BINARY", ":all:")
    obstacle = get(by_wheel)
    assert not obstacle.missing and "no wheel of demo==1.0" in obstacle.reason
    assert "SECRET" not in obstacle.reason
    assert {path for path, _ in server.requests} == {"/simple/demo/"}


@pytest.mark.parametrize(
    "text", ["demo", "demo>=1", "-e.==1", "./demo==1", "demo==1 --pre", "demo @ {url}/x"]
)
def test_only_a_name_and_a_version_reach_pip(by_wheel, server, text):
    obstacle = get(changed(by_wheel, wheel=text.format(url=server.url)))
    assert not obstacle.missing and "a name and an exact version" in obstacle.reason
    assert server.requests == []


def test_the_import_is_light():
    code = "import sys, parity_run.sources; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx2", "huggingface_hub", "rich", "pydantic", "numpy"} & set(loaded)
