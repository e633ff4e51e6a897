"""Asking a cluster that has just lost a server.

Until it has elected new leaders, it drops requests or says "temporarily unavailable". For minutes
after that, a server before 2.12 may still place a consumer on the lost one, and nobody answers.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from nats import errors
from nats.js.errors import APIError, NoStreamResponseError

ELECTION_TIMEOUT = 20.0  # NATS starts an election 4 to 9 s after a leader falls silent
ASK_AGAIN_AFTER = 0.25

# No leader; the consumer is gone; the stream is offline; the consumer is offline.
_PASSING_CODES = 10008, 10014, 10118, 10119
_PASSING_ERRORS = (
    TimeoutError,
    ConnectionError,
    NoStreamResponseError,
    errors.ConnectionClosedError,
    errors.StaleConnectionError,
)

_Answer = TypeVar("_Answer")


def is_passing(error: BaseException) -> bool:
    """Could the loss of one server have caused it?"""
    if isinstance(error, APIError):
        return getattr(error, "err_code", None) in _PASSING_CODES  # KV errors have none
    return isinstance(error, _PASSING_ERRORS)


async def until_answered(
    ask: Callable[[], Coroutine[Any, Any, _Answer]], check_link: Callable[[], None]
) -> _Answer:
    """The first answer to a request that is safe to repeat.

    Earlier attempts stay open beside the new ones, so that a slow link is not taken for a dead one.
    """
    loop = asyncio.get_running_loop()
    answer: asyncio.Future[_Answer] = loop.create_future()
    failure: Exception = TimeoutError()

    async def attempt() -> None:
        nonlocal failure
        try:
            result = await ask()
        except Exception as error:
            failure = error
            if not (is_passing(error) or answer.done()):
                answer.set_exception(error)
        else:
            if not answer.done():
                answer.set_result(result)

    attempts, deadline = [], loop.time() + ELECTION_TIMEOUT
    try:
        while not answer.done():
            check_link()
            if loop.time() > deadline:
                raise failure
            attempts.append(asyncio.create_task(attempt()))
            await asyncio.wait([answer], timeout=ASK_AGAIN_AFTER)
        return answer.result()
    finally:
        for task in attempts:
            task.cancel()
