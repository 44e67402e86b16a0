"""A small threaded HTTP/1.1 server that can drop its connections and come back on the same port."""

import contextlib
import http.client
import json
import random
import socket
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit


def free_port():
    # Below the ephemeral range, so that no outgoing connection takes the port while its server is down.
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def cut(connection):
    """End a connection from any thread. SSLSocket.shutdown would pull the TLS state from under its reader."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def in_background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def dispatch(self):
        url = urlsplit(self.path)
        self.route, self.query = url.path, dict(parse_qsl(url.query))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.body = self._read_body()
        self.server.handle(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = dispatch

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, status, body, headers=()):
        """Send bytes as text, and anything else as JSON."""
        is_text = isinstance(body, bytes)
        body = body if is_text else json.dumps(body).encode()
        content = [("Content-Type", "text/plain" if is_text else "application/json"), ("Content-Length", len(body))]
        self.start_reply(status, [*content, *headers])
        self.wfile.write(body)

    def start_reply(self, status, headers):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def hang_up(self):
        self.close_connection = True
        cut(self.connection)

    def log_message(self, *_):
        pass


class Server:
    """Calls `handle(request)`. What that raises, other than a broken connection, is appended to `errors`."""

    def __init__(self, handle, errors, key_pair=None):
        self.handle, self.errors = handle, errors
        self.tls = key_pair and key_pair.server_context()
        self.port = free_port()
        self.url = f"{'https' if key_pair else 'http'}://127.0.0.1:{self.port}"
        self.connections = set()
        self.listener = None
        self.open()

    def open(self):
        if not self.listener:
            self.listener = socket.create_server(("127.0.0.1", self.port), backlog=256)
            self.acceptor = in_background(self._accept, self.listener)

    def close(self):
        if self.listener:
            cut(self.listener)
            self.acceptor.join(1)
            self.listener.close()
            self.listener = None
        for connection in list(self.connections):
            cut(connection)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, address = listener.accept()
                with contextlib.suppress(OSError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    if self.tls:
                        connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
                    self.connections.add(connection)
                    in_background(self._serve, connection, address)

    def _serve(self, connection, address):
        try:
            Request(connection, address, self)
        except (OSError, http.client.HTTPException):
            pass
        except Exception as error:
            self.errors.append(error)
        finally:
            self.connections.discard(connection)
            connection.close()
