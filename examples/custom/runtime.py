"""A small custom runtime. It speaks both load protocols and needs only the standard library.

A function takes the call as a dictionary and returns text.
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer, ThreadingUnixStreamServer
from typing import Any, Callable

parser = argparse.ArgumentParser()
parser.add_argument("code", nargs="?", default=os.environ.get("BIVY_CODE_PATH"), help="what version 1 loads")
parser.add_argument("--socket", help="listen there, where no other allocation can connect, and not on a port")
options = parser.parse_args()

# Keyed by UID and resource version, so that one process can hold many functions.
loaded: dict[tuple[str, str], tuple[Callable[[dict[str, Any]], str], dict[str, Any]]] = {}
# Version 1 does not say which function it loads.
ANONYMOUS = ("", "")


def load(request: dict[str, Any]) -> None:
    """Run a package's file, and keep the function that the entrypoint names."""
    path = request["filepath"]
    if os.path.isdir(path):
        path = os.path.join(path, "main.py")
    function = runpy.run_path(path)[request.get("functionName") or "main"]
    metadata = request.get("FunctionMetadata")
    loaded[(metadata["uid"], metadata["resourceVersion"]) if metadata else ANONYMOUS] = function, request


class Handler(BaseHTTPRequestHandler):
    """Takes loads and calls. Bivy sends every call to the path /."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = not options.socket

    def respond(self) -> None:
        """Answer one request."""
        body = self.read_body()
        try:
            status, text = 200, self.dispatch(body)
        except Exception as error:
            traceback.print_exc()
            # Only the deployer sees the answer to a load.
            status, text = 500, repr(error) if self.path.endswith("/specialize") else "The function failed.\n"
        reply = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        if reply and self.command != "HEAD":
            self.wfile.write(reply)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def dispatch(self, body: bytes) -> str:
        """Load a function or call one."""
        if self.path == "/v2/specialize":
            load(json.loads(body))
            return ""
        if self.path == "/specialize":
            load({"filepath": options.code})
            return ""
        identity = self.headers["X-Fission-Function-Uid"], self.headers["X-Fission-Function-ResourceVersion"]
        function, request = loaded.get(identity) or loaded[ANONYMOUS]
        return function({"method": self.command, "url": self.headers["X-Fission-Full-Url"], "body": body, "load": request})

    def read_body(self) -> bytes:
        """Read the whole body: what is left over would be taken for the next request."""
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass
        return b"".join(chunks)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests out of the function's log."""


class Server(ThreadingHTTPServer):
    """Has room for a burst of connections."""

    request_queue_size = 128

    def server_bind(self) -> None:
        """Bind without looking up the host's name, which can be slow."""
        TCPServer.server_bind(self)


class SocketServer(ThreadingUnixStreamServer):
    """Is the same on a Unix socket."""

    request_queue_size = 128


if __name__ == "__main__":
    if options.socket:
        SocketServer(options.socket, Handler).serve_forever()
    else:
        Server(("127.0.0.1", int(os.environ["RUNTIME_PORT"])), Handler).serve_forever()
