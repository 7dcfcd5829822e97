"""Tells Ray that a node will be taken away, as a cloud's notice for a spot machine does.

It then runs the script that takes the node away when the notice is over.
"""

import sys
import time
from contextlib import suppress
from typing import Any

import ray
from longhaul_driver import emit
from longhaul_on_node import ANSWER_WITHIN_S, is_alive, pinned_to, run
from ray.core.generated.autoscaler_pb2 import DrainNodeReason
from ray.experimental import internal_kv


class LonghaulDrain:
    def run(self, script: str) -> None:
        run(script)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    if is_alive(args["node"]):
        drain(args)
    else:
        emit("answer", gone=True, at=time.time())
    emit("end")


def drain(args: dict[str, Any]) -> None:
    ray.cloudpickle.register_pickle_by_value(sys.modules[run.__module__])  # No node has it.
    # A node that has had its notice takes no new task or actor, so this one must be there first.
    actor = pinned_to(args["node"], LonghaulDrain)
    there = actor.options(max_restarts=2, max_task_retries=2).remote()  # Its start may crash.
    ray.get(there.run.remote(""), timeout=ANSWER_WITHIN_S)
    now = time.time()
    accepted, refusal = internal_kv.internal_kv_get_gcs_client().drain_node(
        args["node"],
        DrainNodeReason.Value("DRAIN_NODE_REASON_PREEMPTION"),
        "a fault of longhaul's",
        int((now + args["notice_s"]) * 1000),
    )
    if accepted:
        # A short notice may be over before the reply.
        with suppress(ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError):
            ray.get(there.run.remote(args["script"]), timeout=ANSWER_WITHIN_S)
    emit("answer", accepted=accepted, refusal=refusal, at=now)
