"""Reads a request's body from the connection as the function asks for it."""

from __future__ import annotations

import io
from typing import IO, Any

MAX_CHUNK_LINE = 4096
BLOCK = 64 << 10
MAX_SPOOLED_IN_MEMORY = 512 << 10


def spool() -> IO[bytes]:
    """Returns a nameless file that stays in memory while it is small."""
    import tempfile

    return tempfile.SpooledTemporaryFile(MAX_SPOOLED_IN_MEMORY)


class Body(io.RawIOBase):
    """A body of a known length, or a chunked one if the length is None."""

    def __init__(self, reader: io.BufferedReader, length: int | None) -> None:
        self.reader = reader
        # Bytes left in the body, or in the current chunk.
        self.left = length or 0
        self.more_chunks = length is None
        self.in_chunk = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def discard(self) -> None:
        while self.take(BLOCK):
            pass

    def take(self, limit: int) -> bytes:
        if not self.left and self.more_chunks:
            self.start_chunk()
        if not self.left or not limit:
            return b""
        data = self.reader.read1(min(limit, self.left))
        if not data:
            raise ConnectionError("the request's body was cut short")
        self.left -= len(data)
        return data

    def start_chunk(self) -> None:
        if self.in_chunk and self.line():
            raise ConnectionError("a chunk of the request's body is longer than it said")
        size = self.line().partition(b";")[0].strip()
        if not size or size.strip(b"0123456789abcdefABCDEF"):
            raise ConnectionError("the request's body has a bad chunk size")
        self.left, self.in_chunk = int(size, 16), True
        if not self.left:
            while self.line():  # Trailers.
                pass
            self.more_chunks = False

    def line(self) -> bytes:
        line = self.reader.readline(MAX_CHUNK_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError("the request's body was cut short")
        return line.rstrip(b"\r\n")
