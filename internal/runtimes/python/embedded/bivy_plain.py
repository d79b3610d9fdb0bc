"""Serves a plain function without Flask, keeping to Flask's conventions."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from http import HTTPStatus
from typing import Any, Callable, TypeVar
from urllib.parse import parse_qsl

import bivy_multipart
from bivy_http import Environ, StartResponse, route_parameters

Value = TypeVar("Value")
# As in Flask. A part takes far more memory than the few bytes that can make one.
MAX_PARTS = 1000
REASONS = {status.value: status.phrase for status in HTTPStatus}


class RequestError(Exception):
    """The caller's mistake. Its arguments are the status and a message."""


class MissingKeyError(RequestError, KeyError):
    """A required query or form field is absent."""


class MultiDict(dict[str, Value]):
    """Maps each name to its first value, and remembers the others."""

    def __init__(self, pairs: list[tuple[str, Value]]) -> None:
        self.pairs = pairs
        for name, value in self.pairs:
            self.setdefault(name, value)

    def __missing__(self, name: str) -> Value:
        raise MissingKeyError(400, f"missing field {name!r}")

    def get(self, key: str, default: Any = None, type: Any = None) -> Any:
        if key not in self:
            return default
        try:
            return type(self[key]) if type else self[key]
        except (TypeError, ValueError):
            return default

    def getlist(self, key: str) -> list[Value]:
        return [value for name, value in self.pairs if name == key]

    def to_dict(self) -> dict[str, Value]:
        return dict(self)


def parse_query(query: bytes) -> MultiDict[str]:
    return MultiDict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


class Headers(Mapping[str, str]):
    """The request's headers, whatever their case."""

    def __init__(self, environ: Environ) -> None:
        self.fields: dict[str, str] = {
            key.removeprefix("HTTP_"): value for key, value in environ.items() if key.startswith(("HTTP_", "CONTENT_"))
        }

    def __getitem__(self, name: str) -> str:
        return self.fields[name.upper().replace("-", "_")]

    def __iter__(self) -> Iterator[str]:
        return (key.replace("_", "-").title() for key in self.fields)

    def __len__(self) -> int:
        return len(self.fields)


class Request:
    """The most used parts of flask.Request."""

    def __init__(self, environ: Environ) -> None:
        self.environ = environ
        self.method: str = environ["REQUEST_METHOD"]
        self.path: str = environ["PATH_INFO"].encode("latin-1").decode(errors="replace")
        self.query_string: bytes = environ["QUERY_STRING"].encode("latin-1")
        self.scheme: str = environ["wsgi.url_scheme"]
        self.host: str = environ.get("HTTP_HOST", "")
        self.url = f"{self.scheme}://{self.host}{environ['REQUEST_URI']}"
        self.remote_addr: str = environ["REMOTE_ADDR"]
        self.content_type: str | None = environ.get("CONTENT_TYPE")
        self.mimetype = (self.content_type or "").partition(";")[0].strip().lower()
        self.is_json = self.mimetype == "application/json" or self.mimetype.endswith("+json")
        length = environ.get("CONTENT_LENGTH")
        self.content_length = int(length) if length else None
        self.stream = environ["wsgi.input"]
        self.view_args = route_parameters(environ)

    @cached_property
    def headers(self) -> Headers:
        return Headers(self.environ)

    @cached_property
    def args(self) -> MultiDict[str]:
        return parse_query(self.query_string)

    @cached_property
    def cookies(self) -> dict[str, str]:
        pairs = (part.partition("=") for part in self.environ.get("HTTP_COOKIE", "").split(";"))
        return {name.strip(): value.strip().strip('"') for name, found, value in pairs if found}

    @property
    def data(self) -> bytes:
        # Not a cached_property: before Python 3.12 one slow upload would hold its lock for all.
        if not hasattr(self, "_data"):
            self._data: bytes = self.stream.read()
        return self._data

    @property
    def form(self) -> MultiDict[str]:
        if self.mimetype == "application/x-www-form-urlencoded":
            return parse_query(self.data)
        return self._multipart()[0]

    @property
    def files(self) -> MultiDict[bivy_multipart.Part]:
        return self._multipart()[1]

    def _multipart(self) -> tuple[MultiDict[str], MultiDict[bivy_multipart.Part]]:
        if not hasattr(self, "_parts"):
            fields, files = [], []
            if self.mimetype == "multipart/form-data":
                stream = io.BytesIO(self._data) if hasattr(self, "_data") else self.stream
                try:
                    for count, part in enumerate(bivy_multipart.parse(stream, self.environ["CONTENT_TYPE"])):
                        if count == MAX_PARTS:
                            raise RequestError(413, f"the multipart form has more than {MAX_PARTS} parts")
                        if part.filename is None:
                            fields.append((part.name, part.read().decode(errors="replace")))
                            part.close()
                        else:
                            files.append((part.name, part))
                except ValueError as error:
                    raise RequestError(400, f"the multipart form cannot be read: {error}") from None
            self._parts = MultiDict(fields), MultiDict(files)
        return self._parts

    @property
    def json(self) -> Any:
        return self.get_json()

    def get_data(self, as_text: bool = False) -> bytes | str:
        return self.data.decode(errors="replace") if as_text else self.data

    def get_json(self, force: bool = False, silent: bool = False) -> Any:
        if not (force or self.is_json):
            problem = RequestError(415, "the Content-Type is not application/json")
        else:
            try:
                return json.loads(self.data)
            except ValueError:
                problem = RequestError(400, "the body is not valid JSON")
        if silent:
            return None
        raise problem


def respond(call: Callable[[Any], Any], environ: Environ, start_response: StartResponse) -> Iterable[bytes | str]:
    try:
        value = call(Request(environ))
    except RequestError as error:
        value = f"{error.args[1]}\n", error.args[0], {"Content-Type": "text/plain; charset=utf-8"}
    body, status, extra = unpack(value)
    pairs = extra.items() if isinstance(extra, Mapping) else extra
    headers = [(name, str(field)) for name, field in pairs]

    content_type = "text/html; charset=utf-8"
    if isinstance(body, (dict, list)):
        body, content_type = json.dumps(body, separators=(",", ":"), default=as_json) + "\n", "application/json"
    if body is None or isinstance(body, (str, bytes, bytearray)):
        body = [body or b""]
    elif not isinstance(body, Iterator):
        raise TypeError(
            f"the function returned {type(body).__name__}: return a str, bytes, dict, list, tuple, generator or None"
        )
    if not any(name.lower() == "content-type" for name, _ in headers):
        headers.append(("Content-Type", content_type))
    if isinstance(status, int) or status.isdigit():
        status = f"{int(status)} {REASONS.get(int(status), 'Unknown')}"
    start_response(status, headers)
    chunks: Iterable[bytes | str] = body
    return chunks


def as_json(value: Any) -> Any:
    """Converts the types that Flask does, in the same way."""
    # Few functions need these, and each import slows a start.
    import dataclasses
    import datetime
    import decimal
    import email.utils
    import uuid

    if isinstance(value, datetime.date):
        if not isinstance(value, datetime.datetime):
            value = datetime.datetime.combine(value, datetime.time())
        utc = datetime.timezone.utc
        value = value.astimezone(utc) if value.tzinfo else value.replace(tzinfo=utc)
        return email.utils.format_datetime(value, usegmt=True)
    if isinstance(value, (decimal.Decimal, uuid.UUID)):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def unpack(value: Any) -> tuple[Any, Any, Any]:
    """Returns the body, status and headers."""
    if not isinstance(value, tuple):
        return value, 200, ()
    if len(value) == 3:
        return value[0], value[1] or 200, value[2] or ()
    if len(value) != 2:
        raise TypeError("a returned tuple is (body, status), (body, headers) or all three")
    if isinstance(value[1], (int, str)):
        return value[0], value[1], ()
    return value[0], 200, value[1]
