from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from skgated._utils import progress


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        reply = self.server.replies.pop(0)
        if reply.get("stall") == "before":
            self.server.finished.wait(10)
            return
        body = reply.get("body", b"")
        self.send_response(reply.get("status", 200))
        self.send_header("Content-Length", reply.get("length", len(body)))
        self.end_headers()
        self.wfile.write(body)
        if reply.get("stall") == "after":
            self.server.finished.wait(10)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server at `url`, which uses up one of its `replies` a request."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.replies, server.paths, server.finished = [], [], Event()
        thread = Thread(target=server.serve_forever, kwargs={"poll_interval": 0.005})
        thread.start()
        yield server
        server.finished.set()
        server.shutdown()
        thread.join()


@pytest.fixture
def slow(monkeypatch):
    """Make all work count as slow enough to show its progress."""
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
