"""Serves a plain function inside a Flask request context."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any, Callable

from bivy_http import Environ, StartResponse, route_parameters


class FlaskAdapter:
    """Binds to whichever Flask is importable when it is made."""

    def __init__(self) -> None:
        flask = importlib.import_module("flask")
        self.http_exception = importlib.import_module("werkzeug.exceptions").HTTPException
        self.app = flask.Flask("function", root_path="/", instance_path="/", static_folder=None)
        # Every path and method goes to the one function, so routing would be wasted time.
        self.app.create_url_adapter = lambda request: None
        self.app.logger.setLevel("INFO")

    def respond(self, call: Callable[[Any], Any], environ: Environ, start_response: StartResponse) -> Iterator[bytes]:
        """Keeps the context open until the body is sent, so that generators can use it."""
        app = self.app
        with app.request_context(environ) as context:
            context.request.view_args = route_parameters(environ)
            try:
                value = call(context.request)
            except self.http_exception as error:
                value = error.get_response(environ)
            if value is None:
                value = ""
            elif isinstance(value, tuple) and value and value[0] is None:
                value = ("", *value[1:])
            response = app.process_response(app.make_response(value))
            # "yield from" closes the body only if it is abandoned; WSGI wants it always closed.
            body = response(environ, start_response)
            try:
                for chunk in body:  # noqa: UP028
                    yield chunk
            finally:
                if hasattr(body, "close"):
                    body.close()
