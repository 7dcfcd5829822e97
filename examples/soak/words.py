from ray import serve
from starlette.requests import Request


@serve.deployment(num_replicas=2)
class Words:
    async def __call__(self, request: Request) -> dict[str, int]:
        return {"words": len(request.query_params["text"].split())}


app = Words.bind()
