"""A loopback server that counts writes, and outlives the processes that send them."""

import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Ledger:
    def __init__(self):
        self.entries = entries = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                entries.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def names(self, run=None):
        return sorted(entry["name"] for entry in self.entries if run in (None, entry.get("run")))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def send(url, **entry):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(url, json.dumps(entry).encode(), timeout=60).close()


class Counted:
    """An in-process tool or agent that notes its calls. Each outcome is raised or returned in turn.

    The last one repeats.
    """

    def __init__(self, *outcomes):
        self.outcomes = outcomes or ({"ok": True},)
        self.calls = []

    def __call__(self, request=None, /, **arguments):
        self.calls.append(request or arguments)
        outcome = self.outcomes[min(len(self.calls), len(self.outcomes)) - 1]
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    @property
    def count(self):
        return len(self.calls)
