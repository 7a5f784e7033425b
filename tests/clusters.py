"""A real Dask scheduler and workers on loopback, and a web server for their downloads."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from waiting import wait_until


class LocalDask:
    def __init__(self, folder):
        self.folder, self.workers = folder, []
        folder.mkdir(exist_ok=True)
        self._file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")

    def _start(self, *words):
        command = [sys.executable, "-m", "dask", *words, f"--scheduler-file={self._file}"]
        with open(self.folder / "log", "ab") as log:
            return subprocess.Popen(
                [*command, "--host=127.0.0.1", "--no-dashboard"],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)},
            )

    @property
    def address(self):
        wait_until(lambda: self._file.exists() and self._file.read_text().endswith("}"))
        return json.loads(self._file.read_text())["address"]

    def add_workers(self, count):
        options = ("--nthreads=1", "--no-nanny", "--dashboard-address=127.0.0.1:0")
        self.workers += [self._start("worker", *options) for _ in range(count)]
        wait_until(lambda: (self.folder / "log").read_text().count("Registered to:") == len(self.workers))

    def worker_at(self, port):
        """The worker that opened a connection from this port."""
        alive = (worker for worker in self.workers if worker.poll() is None)
        return next(
            worker
            for worker in alive
            if any(found.laddr.port == port for found in psutil.Process(worker.pid).net_connections())
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


@contextmanager
def serving(content, on_request):
    """Yields a URL for `content`. `on_request` gets the caller's port, and says whether to answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if on_request(self.client_address[1]):
                self.send_response(200)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/model.onnx"
        server.shutdown()
