"""A local HTTP(S) server whose responses a test defines."""

import contextlib
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebServer(ThreadingHTTPServer):
    """`routes` maps a path to a body, or to a function that takes the RequestHandler."""

    def __init__(self, certificate=None, key=None):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.routes, self.requests = {}, []
        self.url = f"{'https' if certificate else 'http'}://localhost:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_route(self, path, response):
        """Returns its URL."""
        self.routes[path] = response
        return self.url + path

    def get_header_values(self, path, name):
        return [
            headers[name] for requested_path, headers in self.requests if requested_path == path
        ]


class RequestHandler(BaseHTTPRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):  # the client disconnects, or refuses the certificate
            super().handle()

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        response = self.server.routes.get(self.path)
        if response is None:
            self.send_status(404)
        elif callable(response):
            response(self)
        else:
            self.send_body(response)

    def send_status(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send_body(self, body, headers=()):
        """Honors a Range header."""
        if not (match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")):
            return self.send_status(200, headers, body)
        first, last = int(match[1]), int(match[2] or len(body) - 1)
        headers = {"Content-Range": f"bytes {first}-{last}/{len(body)}", **dict(headers)}
        return self.send_status(206, headers, body[first : last + 1])

    def log_message(self, *_):
        pass
