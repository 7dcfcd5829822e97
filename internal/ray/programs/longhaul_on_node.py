"""Runs a shell script on one node, and answers with what it printed."""

import os
import subprocess
import time
from typing import Any

import ray
from longhaul_driver import emit
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# A node that another fault has frozen does not answer.
ANSWER_WITHIN_S = 60


def run(script: str) -> tuple[str, float]:
    """Gives the output, and how long the script took."""
    began = time.monotonic()
    env = {**os.environ, "marks": ray._private.worker.global_worker.node.get_session_dir_path()}
    # In a session of its own, what it leaves running outlives this worker.
    ended = subprocess.run(
        ["sh", "-c", script], env=env, capture_output=True, text=True, start_new_session=True
    )
    return ended.stdout + ended.stderr, time.monotonic() - began


def is_alive(node: str) -> bool:
    return any(known["NodeID"] == node and known["Alive"] for known in ray.nodes())


def pinned_to(node: str, code: Any) -> Any:
    """Makes a task or an actor that takes no CPU, and runs nowhere else."""
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(num_cpus=0, scheduling_strategy=there)(code)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    if not is_alive(args["node"]):
        emit("answer", gone=True, at=time.time())
    else:
        task = pinned_to(args["node"], run).options(name="longhaul", max_retries=0)
        text, took_s = ray.get(task.remote(args["script"]), timeout=ANSWER_WITHIN_S)
        emit("answer", text=text, at=time.time() - took_s)
    emit("end")
