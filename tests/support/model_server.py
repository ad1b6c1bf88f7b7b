"""A scripted model server on loopback that records what it is asked."""

import json
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict  # names in lower case
    raw: bytes
    client_port: int

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def system(self):
        return "".join(message["content"] for message in self.body["messages"] if message["role"] == "system")

    @property
    def prompt(self):
        return next(message["content"] for message in self.body["messages"] if message["role"] == "user")


@dataclass
class Response:
    """A raw HTTP reply. `body` is JSON data, bytes, or an iterator of bytes that is sent piece by piece."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, *, finish_reason="stop", model="test-model-1", **message):
    """A Chat Completions reply. Content that is not text is sent as JSON."""
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    envelope = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return Response({**envelope, "choices": [choice], "usage": usage})


class ModelServer:
    """Answers from the queue that `script` fills, then from `default`.

    A reply is a Response, content for `completion`, or a function from the Received request to either.
    """

    def __init__(self, tls=None):
        self.requests = []
        self.delay = 0.0
        self.default = self._numbered_answer
        self._queue = deque()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def calls(self):
        return len(self.requests)

    def script(self, *replies):
        self._queue.extend(replies)

    def wait_for_calls(self, count, timeout=60):
        deadline = time.monotonic() + timeout
        while self.calls < count:
            assert time.monotonic() < deadline, f"only {self.calls} of {count} calls arrived"
            time.sleep(0.01)

    def respond(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._queue.popleft() if self._queue else self.default
        time.sleep(self.delay)
        if callable(reply):
            reply = reply(request)
        return reply if isinstance(reply, Response) else completion(reply)

    def _numbered_answer(self, request):
        text = f"reply {self.calls}"
        return {"answer": text} if "response_format" in request.body else text


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Tests kill clients on purpose.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        is_chunked = self.headers.get("Transfer-Encoding") == "chunked"
        raw = b"".join(self._chunks()) if is_chunked else self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.model.respond(Received(self.command, self.path, headers, raw, self.client_address[1]))
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        if hasattr(response.body, "__next__"):
            self._send_in_pieces(response.body)
        else:
            data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

    do_GET = do_PUT = do_DELETE = do_HEAD = do_OPTIONS = do_POST

    def _chunks(self):
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def _send_in_pieces(self, pieces):
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
