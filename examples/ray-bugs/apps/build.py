"""An app whose replicas cannot start if BUILD is bad."""

import os

from ray import serve


@serve.deployment
class Build:
    def __init__(self) -> None:
        if os.environ["BUILD"] == "bad":
            raise RuntimeError("this build cannot start")

    async def __call__(self) -> str:
        return "ok"


app = Build.bind()
