"""An app that fills its batches by the number of tokens."""

from ray import serve
from starlette.requests import Request


def total(tokens: list[str]) -> int:
    return sum(map(int, tokens))


@serve.deployment
class Batches:
    @serve.batch(max_batch_size=100, batch_size_fn=total)
    async def answer(self, tokens: list[str]) -> list[str]:
        return ["ok" for _ in tokens]

    async def __call__(self, request: Request) -> object:
        return await self.answer(request.query_params["tokens"])


app = Batches.bind()
