"""A SOCKS5 proxy on loopback, which leads to one local port whatever it is asked for."""

import select
import socket
import threading
from contextlib import contextmanager
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def socks_proxy_to(port):
    """Yields its address, and a list of the requests so far. With no port it answers nonsense."""
    connections = []

    class Handler(BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(512)
            client.sendall(b"\5\0" if port else b"nonsense")
            if not port:
                return
            connections.append(client.recv(512))
            client.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {client: server, server: client}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                    other[ready].sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield f"socks5://127.0.0.1:{proxy.server_address[1]}", connections
        proxy.shutdown()
