"""The built-in Serve app `graph`: three deployments that answer /?val=N with 3N + 6."""

import asyncio
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import PlainTextResponse


class Double:
    async def __call__(self, value: int) -> int:
        return 2 * value


class AddSix:
    async def __call__(self, value: int) -> int:
        return value + 6


class Sum:
    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    async def __call__(self, request: Request) -> PlainTextResponse:
        try:
            value = int(request.query_params["val"])
        except (KeyError, ValueError):
            return PlainTextResponse("val must be a whole number", status_code=400)
        terms = await asyncio.gather(*(part.remote(value) for part in self._parts))
        return PlainTextResponse(str(sum(terms)))


def build(args: dict[str, Any]) -> Any:
    def deployment(target: type) -> Any:
        return serve.deployment(
            target,
            num_replicas=int(args["replicas"]),
            # Serve's default of 5 would queue the load behind a lost replica's slots.
            max_ongoing_requests=100,
            # No single pod then holds all the replicas of a deployment.
            max_replicas_per_node=args.get("replicas_per_node"),
        )

    return deployment(Sum).bind(deployment(Double).bind(), deployment(AddSix).bind())
