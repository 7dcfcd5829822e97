"""An app that always has requests in flight."""

import asyncio

from ray import serve


# A proxy prefers the replica on its own node, until that is full.
@serve.deployment(num_replicas=2, max_ongoing_requests=6)
class Slow:
    async def __call__(self) -> str:
        await asyncio.sleep(2)
        return "ok"


app = Slow.bind()
