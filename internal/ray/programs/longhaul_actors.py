"""Launches actors, and times how long it takes until each has answered a call."""

import json
import subprocess
import sys
import time
from typing import Any

import ray
from longhaul_driver import emit, fail, say


class Actor:
    def answer(self) -> bool:
        return True


def count_failures(replies: list[Any]) -> tuple[int, str]:
    """Reads every reply: a call that failed is done too, but its actor is not ready."""
    try:
        ray.get(replies)
        return 0, ""
    except ray.exceptions.RayError:
        errors = []
    for reply in replies:
        try:
            ray.get(reply)
        except ray.exceptions.RayError as error:
            errors.append(error)
    return len(errors), str(errors[0])


def measure(count: int, cpus: float, progress_every_s: float) -> dict[str, float]:
    actor_class: Any = ray.remote(num_cpus=cpus, max_restarts=-1)(Actor)
    began = time.perf_counter()
    actors = [actor_class.remote() for _ in range(count)]
    launched = time.perf_counter()
    pending = [actor.answer.remote() for actor in actors]
    while pending:
        done, pending = ray.wait(
            pending, num_returns=len(pending), timeout=progress_every_s or None
        )
        failures, example = count_failures(done)
        progress = f"{count - len(pending) - failures}/{count} actors are ready"
        if failures:
            fail(f"{progress}, and {failures} failed: {example}")
        ended = time.perf_counter()
        say(progress + "\n")
    return {
        "actor_launch_time": launched - began,
        "actor_ready_time": ended - launched,
        "total_time": ended - began,
        "num_actors": count,
        "throughput": count / (ended - began),
    }


def main(args: dict[str, Any]) -> None:
    context = ray.init()
    # The probe is a process of its own, so that neither waits for the other's Python.
    target = {
        "url": f"http://{context.dashboard_url}",
        "gcs": ray.get_runtime_context().gcs_address,
        "node": ray.get_runtime_context().get_node_id(),
    }
    probe = subprocess.Popen(
        [sys.executable, "-c", args["probe"], json.dumps(target)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert probe.stdout
    probe.stdout.readline()
    emit("figures", **measure(args["count"], args["cpus"], args["progress_every_s"]))
    emit("probe", **json.loads(probe.communicate()[0] or "{}"))
    emit("end")
