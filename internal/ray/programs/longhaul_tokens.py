"""The built-in Serve app `tokens`: it streams a chat completion in OpenAI's form, with no model.

A request's body may set `max_tokens`, and `stall_s` for a pause in the middle.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import StreamingResponse


def event(delta: dict[str, str], finish_reason: Any = None, **more: Any) -> str:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return (
        f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': [choice], **more})}\n\n"
    )


class Tokens:
    def __init__(self, sleep_s: float) -> None:
        self._sleep_s = sleep_s

    async def __call__(self, request: Request) -> Any:
        asked = json.loads(await request.body() or "{}")
        events = self._events(int(asked.get("max_tokens", 20)), float(asked.get("stall_s", 0)))
        return StreamingResponse(events, media_type="text/event-stream")

    async def _events(self, tokens: int, stall_s: float) -> AsyncIterator[str]:
        yield event({"role": "assistant"})
        for n in range(tokens):
            await asyncio.sleep(self._sleep_s + (stall_s if n == tokens // 2 else 0))
            yield event({"content": f" {n}"})
        yield event({}, "length", usage={"completion_tokens": tokens}) + "data: [DONE]\n\n"


def build(args: dict[str, Any]) -> Any:
    deployment: Any = serve.deployment(
        Tokens,
        num_replicas=int(args["replicas"]),
        # A place that an abandoned stream keeps is then missed within minutes.
        max_ongoing_requests=100,
        max_replicas_per_node=args.get("replicas_per_node"),
    )
    return deployment.bind(float(args["sleep_s"]))
