"""An app that one request blocks for good, with and without a health check of its own."""

import threading

from ray import serve
from starlette.requests import Request


class Blocks:
    async def __call__(self, request: Request) -> str:
        if "block" in request.query_params:
            threading.Event().wait()
        return "ok"


class Checked(Blocks):
    async def check_health(self) -> None:
        pass


impatient = serve.deployment(
    health_check_period_s=1, health_check_timeout_s=2, graceful_shutdown_timeout_s=1
)
app = impatient(Blocks).bind()
checked = impatient(Checked).bind()
