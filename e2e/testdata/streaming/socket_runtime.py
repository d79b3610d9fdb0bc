"""A custom runtime that echoes short WebSocket messages with WORD and SECRET in front. A plain call counts them."""

import base64
import hashlib
import os
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

PREFIX = (os.getenv("WORD", "") + os.getenv("SECRET", "")).encode()  # a warm spare has neither
echoed = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % len(echoed))

    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept)
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 0x7F)
            text = PREFIX + bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(masked))
            echoed.append(text)
            self.wfile.write(bytes([head[0], len(text)]) + text)


ThreadingTCPServer(("127.0.0.1", int(os.environ["RUNTIME_PORT"])), Handler).serve_forever()
