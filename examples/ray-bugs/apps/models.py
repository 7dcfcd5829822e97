"""An app whose models answer with their own names."""

from ray import serve
from starlette.requests import Request


@serve.deployment
class Models:
    @serve.multiplexed
    async def load(self, name: str) -> str:
        return name

    @serve.batch
    async def __call__(self, requests: list[Request]) -> list[str]:
        model = await self.load(serve.get_multiplexed_model_id())
        return [model for _ in requests]


app = Models.bind()
