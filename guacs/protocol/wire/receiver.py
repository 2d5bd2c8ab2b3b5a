"""An HTTP listener for the notifications that a service posts."""

import queue
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from guacs.protocol.notifications import Notification
from guacs.protocol.wire import markup
from guacs.protocol.wire.notifications import read_notifications

_MAX_BODY = 64 << 20
_WAITING_POSTS = 100


class Receiver(ThreadingHTTPServer):
    """Listens until it is closed. Each post's notifications go to `posts`; while that is full, the sender retries."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        if ":" in host:
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler)
        self.posts: queue.Queue[list[Notification]] = queue.Queue(_WAITING_POSTS)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="receiver", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    protocol_version = "HTTP/1.1"
    timeout = 60
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= _MAX_BODY:
                return self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            self.server.posts.put_nowait(list(read_notifications(markup.parse(self.rfile.read(length)))))
        except (ValueError, KeyError):
            return self.send_error(HTTPStatus.BAD_REQUEST, "not a GUACS notification")
        except queue.Full:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        self.send_response(HTTPStatus.ACCEPTED)
        self.send_header("Content-Length", "0")
        return self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The terminal belongs to the command that listens."""
