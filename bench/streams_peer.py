"""Reads chat completions as Python's load tools do. Usage: URL STREAMS SECONDS"""

from __future__ import annotations

import asyncio
import json
import sys
import time

import aiohttp


async def read(session: aiohttp.ClientSession, url: str, until: float, times: list[float]) -> None:
    while time.monotonic() < until:
        async with session.get(url) as reply:
            async for line in reply.content:
                if line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["delta"].get(
                    "content"
                ):
                    times.append(time.monotonic())


async def main(url: str, streams: int, seconds: float) -> None:
    times: list[float] = []
    began, until = time.process_time(), time.monotonic() + seconds
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(read(session, url, until, times) for _ in range(streams)))
    # Python's own start is left out, in its favour.
    print(json.dumps({"tokens": len(times), "cpu_s": time.process_time() - began}))


asyncio.run(main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
