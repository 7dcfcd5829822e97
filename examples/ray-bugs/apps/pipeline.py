"""An app of two stages."""

import asyncio

from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.requests import Request

stage = serve.deployment(max_ongoing_requests=100, ray_actor_options={"num_cpus": 0})


@stage
class First:
    async def __call__(self) -> int:
        await asyncio.sleep(1)
        return 1


@stage
class Second:
    async def __call__(self, number: int) -> int:
        return number + 1


@stage
class Pipeline:
    def __init__(self, first: DeploymentHandle, second: DeploymentHandle) -> None:
        self.first, self.second = first, second

    async def __call__(self, request: Request) -> object:
        response = self.first.remote()
        return await self.second.remote(
            await response if "await" in request.query_params else response
        )


app = Pipeline.bind(First.bind(), Second.bind())
