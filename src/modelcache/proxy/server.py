"""Serves the endpoint of `exec` with the standard library, which the base install has and which starts at once."""

import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler
from queue import SimpleQueue
from selectors import EVENT_READ, DefaultSelector
from socketserver import ThreadingTCPServer
from typing import Any

from modelcache.proxy.child import NotRunnableError
from modelcache.proxy.endpoint import Client, Endpoint
from modelcache.proxy.environment import read_address
from modelcache.proxy.exchange import Part
from modelcache.proxy.http_reply import HttpReply, refusal
from modelcache.proxy.upload import FramingError, Upload


def listen(endpoint: Endpoint) -> str:
    """Serve until the process ends, at the origin that this returns."""
    server = _Server(("127.0.0.1", 0), _Handler)
    server.endpoint = endpoint
    try:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    except RuntimeError:
        raise NotRunnableError(
            "cannot start a thread for the endpoint; raise the limit on processes or memory"
        ) from None
    return f"http://127.0.0.1:{server.server_address[1]}"


class _Server(ThreadingTCPServer):
    endpoint: Endpoint
    daemon_threads = True
    request_queue_size = 1024
    # Then the listener answers by itself, and an idle connection would hold up all others.
    is_out_of_threads = False

    def process_request(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request(request, client_address)
        except RuntimeError:
            self.is_out_of_threads = True
            self.process_request_thread(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client may hang up at any time.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        address, parts = read_address(self.path), SimpleQueue[Part]()
        headers = {name.lower(): ", ".join(self.headers.get_all(name, ())) for name in self.headers}
        try:
            body = Upload(self.rfile, headers)
            client = Client(parts.put, self._is_gone, parts.qsize)
            self.server.endpoint.handle(self.command, address, headers, body, client)
            answer = parts.get()
            self.close_connection |= not body.drop_rest()
        except FramingError as error:
            self.close_connection, answer = True, refusal(address.provider, 400, str(error))
        if not isinstance(answer, HttpReply):
            answer = refusal(address.provider, 500, "internal error; see its stderr")
        self._send(answer)
        if answer.body is None:
            while isinstance(piece := parts.get(), bytes):
                self._send_piece(piece)
            if piece is not None:  # A body without its end tells the client that it broke off.
                self.close_connection = True
            elif self._is_chunked:
                self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """stderr belongs to the child."""

    @property
    def _is_chunked(self) -> bool:
        return self.request_version == "HTTP/1.1"

    def _send(self, answer: HttpReply) -> None:
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if answer.body is not None and "content-length" not in answer.headers:
            self.send_header("content-length", str(len(answer.body)))
        elif answer.body is None and self._is_chunked:
            self.send_header("transfer-encoding", "chunked")
        if self.server.is_out_of_threads or (answer.body is None and not self._is_chunked):
            self.send_header("connection", "close")
        self.end_headers()
        if answer.body and self.command != "HEAD":
            self.wfile.write(answer.body)

    def _send_piece(self, piece: bytes) -> None:
        if piece:  # An empty chunk would end the stream.
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece) if self._is_chunked else piece)

    def _is_gone(self) -> bool:
        try:
            with DefaultSelector() as selector:
                selector.register(self.connection, EVENT_READ)
                return bool(selector.select(0)) and not self.connection.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True
