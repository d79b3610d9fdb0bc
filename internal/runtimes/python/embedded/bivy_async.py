"""Runs async handlers on one event loop, so that calls can share async clients and locks."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Awaitable, Iterator
from types import AsyncGeneratorType, CoroutineType
from typing import Any

loop_lock = threading.Lock()


@functools.cache
def start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def resolve(value: Any) -> Any:
    """Turns a handler's result into what its synchronous twin would have returned."""
    if isinstance(value, CoroutineType):
        value = wait(value)
    if isinstance(value, AsyncGeneratorType):
        return iterate(value)
    if isinstance(value, tuple) and value and isinstance(value[0], AsyncGeneratorType):
        return (iterate(value[0]), *value[1:])
    return value


def wait(awaitable: Awaitable[Any]) -> Any:
    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # SystemExit would otherwise stop the loop.
            return None, error

    with loop_lock:
        loop = start_loop()
    # The task gets a copy of this thread's context, and with it flask.request.
    value, failure = asyncio.run_coroutine_threadsafe(outcome(), loop).result()
    if failure is not None:
        raise failure
    return value


def iterate(generator: AsyncGeneratorType[Any, Any]) -> Iterator[Any]:
    try:
        while True:
            yield wait(generator.__anext__())
    except StopAsyncIteration:
        return
    finally:
        wait(generator.aclose())
