"""A loopback server that speaks OpenAI's and TypeSafe's protocols, from a list of replies."""

import json
import socket
import threading
from dataclasses import dataclass, field
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

CUT = object()
"""Reads the request, and closes the connection."""
HANG = object()
"""Reads the request, and says nothing until the server stops."""

_ids = count(1)


@dataclass
class Reply:
    status: int
    body: Any = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: Any
    body: Any
    files: dict

    @property
    def text(self):
        return json.dumps(self.body)


def completion(message, finish_reason="stop", model="local"):
    choice = {"index": 0, "finish_reason": finish_reason}
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{**choice, "message": {"role": "assistant", "content": None, **message}}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def says(text, **options):
    return completion({"content": text}, **options)


def calls(tool, /, **arguments):
    return _tool_call(tool, arguments)


def _tool_call(tool, arguments, **options):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{next(_ids)}", "type": "function", "function": function}
    return completion({"tool_calls": [call]}, "tool_calls", **options)


def submits(value):
    """Submits in the way that the request asks for: through the output tool, or as text."""

    def reply(body):
        if any(tool["function"]["name"] == "final_result" for tool in body.get("tools", ())):
            return _tool_call("final_result", value, model=body["model"])
        return says(json.dumps(value), model=body["model"])

    return reply


class ProviderServer:
    """A reply is a body, a Reply, CUT, HANG, or a function of the request's body.

    The last reply repeats, so that a request which should not have been sent is counted.
    """

    def __init__(self):
        self.replies = []
        self.requests = []
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()

    def will(self, *replies):
        self.replies = list(replies)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(request.body) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        reply = self.server.owner.reply_to(self._received())
        if reply is HANG:
            self.server.owner.stopping.wait()
        if reply is CUT or reply is HANG:
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _received(self):
        data, files = self.rfile.read(int(self.headers["Content-Length"])), {}
        if self.headers["Content-Encoding"] == "zstd":
            data = _zstd().decompress(data)
        if self.headers.get_content_maintype() == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            for part in BytesParser().parsebytes(head + data).get_payload():
                name = part.get_param("name", header="Content-Disposition")
                files[name] = part.get_payload(decode=True)
            data = files.pop("request")
        return Received(self.path, self.headers, json.loads(data), files)

    def log_message(self, *_):
        pass


def _zstd():
    """The SDK compresses only where one of these exists."""
    try:
        from compression import zstd
    except ImportError:
        from backports import zstd
    return zstd


class ClosedPort:
    """A loopback port that is ours, and that refuses connections."""

    def __enter__(self):
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    def __exit__(self, *_):
        self._socket.close()
