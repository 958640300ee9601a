"""Repeating the requests that Prefect's server turns away while its SQLite database is busy.

It answers those with 503 and expects them again. Its Python client obliges, but its UI does not,
so a click on Submit or Cancel would be lost whenever it met another write.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAUSES = [0.01 * 1.5**attempt for attempt in range(16)]  # 13 seconds in all


def retrying(app: ASGIApp) -> ASGIApp:
    """The application, with requests that it turns away as busy repeated after a pause."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Message] = []
        for pause in PAUSES:
            if await _answered(app, dict(scope), _replaying(received, receive), send):
                return None
            await asyncio.sleep(pause)
        return await app(scope, _replaying(received, receive), send)

    return answer


async def _answered(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    """Pass the response on, unless it is a 503."""
    busy = False

    async def send_unless_busy(message: Message) -> None:
        nonlocal busy
        busy = busy or message.get("status") == 503
        if not busy:
            await send(message)

    try:
        await app(scope, receive, send_unless_busy)
    except Exception:  # Starlette raises an error again after it has answered for it
        if not busy:
            raise
    return not busy


def _replaying(received: list[Message], receive: Receive) -> Receive:
    """What earlier attempts read, then the rest. A body that Prefect refuses is never read."""
    again = received[::-1]

    async def replay() -> Message:
        if again:
            return again.pop()
        received.append(message := await receive())
        return message

    return replay
