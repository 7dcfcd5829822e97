"""The built-in Serve app `hey`: it sleeps, and answers "hey"."""

import asyncio
from typing import Any

from ray import serve


class Hey:
    def __init__(self, sleep_s: float) -> None:
        self._sleep_s = sleep_s

    async def __call__(self) -> str:
        await asyncio.sleep(self._sleep_s)
        return "hey"


def build(args: dict[str, Any]) -> Any:
    size: dict[str, Any] = {"num_replicas": int(args["replicas"])}
    if "autoscaling" in args:
        size = {"autoscaling_config": args["autoscaling"]}
    deployment: Any = serve.deployment(
        Hey,
        **size,
        # With Serve's default of 5, the figures would be those of its queue.
        max_ongoing_requests=100,
        # Serve puts a proxy only on nodes that hold a replica.
        max_replicas_per_node=args.get("replicas_per_node"),
    )
    return deployment.bind(float(args["sleep_s"]))
