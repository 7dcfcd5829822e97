"""The built-in Serve app `echo`.

Each request is answered "hi N", where N is its place in its batch, from 0.
A path that ends in /stats gives the batch sizes over all replicas.
"""

from __future__ import annotations

import asyncio
import uuid
from typing import Any

import ray
from ray import serve
from starlette.requests import Request

REPORT_EVERY_S = 2.0


class BatchTotals:
    """An actor that holds each replica's latest totals."""

    def __init__(self) -> None:
        self._by_replica: dict[str, tuple[int, int]] = {}

    def report(self, replica: str, requests: int, batches: int) -> dict[str, float]:
        self._by_replica[replica] = (requests, batches)
        all_requests = sum(totals[0] for totals in self._by_replica.values())
        all_batches = sum(totals[1] for totals in self._by_replica.values())
        if all_batches == 0:
            return {"batches": 0}
        return {"batches": all_batches, "mean_batch_size": all_requests / all_batches}


def totals_actor() -> Any:
    actor_class: Any = ray.remote(BatchTotals)
    return actor_class.options(name="longhaul-echo-totals", get_if_exists=True, num_cpus=0).remote()


class Echo:
    def __init__(self, batch: int, batch_wait_s: float, sleep_s: float) -> None:
        self._sleep_s = sleep_s
        self._id = uuid.uuid4().hex
        self._requests = 0
        self._batches = 0
        self._totals = totals_actor()
        self._reporter: asyncio.Task[None] | None = None
        batcher: Any = self.answer
        batcher.set_max_batch_size(batch)
        batcher.set_batch_wait_timeout_s(batch_wait_s)

    @serve.batch
    async def answer(self, requests: list[None]) -> list[str]:
        await asyncio.sleep(self._sleep_s)
        self._requests += len(requests)
        self._batches += 1
        return [f"hi {place}" for place in range(len(requests))]

    async def __call__(self, request: Request) -> str | dict[str, float]:
        if request.url.path.endswith("/stats"):
            await asyncio.sleep(REPORT_EVERY_S)  # Every replica reports meanwhile.
            return await self._report()
        if self._reporter is None:
            self._reporter = asyncio.create_task(self._keep_reporting())
        answer: Any = self.answer
        return str(await answer(None))

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY_S)
            await self._report()

    async def _report(self) -> dict[str, float]:
        try:
            totals = await self._totals.report.remote(self._id, self._requests, self._batches)
        except ray.exceptions.RayActorError:
            # The actor ends with the replica that made it. Totals are cumulative,
            # so a new one catches up.
            self._totals = await asyncio.to_thread(totals_actor)
            totals = await self._totals.report.remote(self._id, self._requests, self._batches)
        return dict(totals)


def build(args: dict[str, Any]) -> Any:
    batch = int(args["batch"])
    deployment: Any = serve.deployment(
        Echo,
        num_replicas=int(args["replicas"]),
        # Serve's default of 5 would cap the batches. Twice the size lets the next
        # one fill while this one sleeps.
        max_ongoing_requests=2 * batch,
        # Serve puts a proxy only on nodes that hold a replica.
        max_replicas_per_node=args.get("replicas_per_node"),
    )
    return deployment.bind(batch, float(args["batch_wait_s"]), float(args["sleep_s"]))
