"""Reads a multipart form without Flask. Large files go to disk."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from bivy_body import BLOCK, spool

if TYPE_CHECKING:
    from email.message import Message


class Part:
    """A field or a file, with the most used parts of Werkzeug's FileStorage."""

    def __init__(self, headers: Message, stream: IO[bytes]) -> None:
        self.headers = headers
        self.stream = stream
        self.name = str(headers.get_param("name", "", "Content-Disposition"))
        filename = headers.get_filename()
        # Browsers and curl write a quote in this way.
        self.filename = filename and filename.replace("%22", '"')
        self.content_type = headers.get("Content-Type")
        self.mimetype = headers.get_content_type() if self.content_type else ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.stream)

    def __bool__(self) -> bool:
        """A browser sends a file with no name when none was chosen."""
        return bool(self.filename)

    def save(self, destination: str | os.PathLike[str] | IO[bytes]) -> None:
        if isinstance(destination, (str, os.PathLike)):
            with open(destination, "wb") as file:
                self.save(file)
            return
        while block := self.stream.read(BLOCK):
            destination.write(block)


class Scanner:
    """Splits a stream at markers, a block at a time."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        # The first boundary has no line end before it.
        self.buffer = b"\r\n"

    def fill(self) -> None:
        block = self.stream.read(BLOCK)
        if not block:
            raise ValueError("it ends before its last boundary")
        self.buffer += block

    def is_at(self, marker: bytes) -> bool:
        while len(self.buffer) < len(marker):
            self.fill()
        return self.buffer.startswith(marker)

    def copy_until(self, marker: bytes, target: IO[bytes]) -> IO[bytes]:
        """Also passes the marker. Returns the target, rewound."""
        while (end := self.buffer.find(marker)) < 0:
            target.write(self.buffer[: -len(marker)])
            self.buffer = self.buffer[-len(marker) :]
            self.fill()
        target.write(self.buffer[:end])
        self.buffer = self.buffer[end + len(marker) :]
        target.seek(0)
        return target


def parse(stream: IO[bytes], content_type: str) -> Iterator[Part]:
    """Raises ValueError for a malformed form."""
    # It gets only headers: it would hold a body in memory many times over, and take an uploaded email apart.
    from email.parser import HeaderParser

    parser = HeaderParser()
    boundary = parser.parsestr(f"Content-Type: {content_type}").get_boundary()
    if not boundary:
        raise ValueError("its Content-Type names no boundary")
    delimiter = b"\r\n--" + boundary.encode("latin-1")
    scanner = Scanner(stream)
    scanner.copy_until(delimiter, io.BytesIO())
    while not scanner.is_at(b"--"):
        head = scanner.copy_until(b"\r\n\r\n", io.BytesIO()).read()
        yield Part(parser.parsestr(head.decode(errors="replace").lstrip()), scanner.copy_until(delimiter, spool()))
