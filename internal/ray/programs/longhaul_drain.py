"""Tells Ray that a node will be taken away, as a cloud's notice for a spot machine does."""

import time
from typing import Any

import ray
from longhaul_driver import emit
from ray.core.generated.autoscaler_pb2 import DrainNodeReason
from ray.experimental import internal_kv


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    now = time.time()
    accepted, refusal = internal_kv.internal_kv_get_gcs_client().drain_node(
        args["node"],
        DrainNodeReason.Value("DRAIN_NODE_REASON_PREEMPTION"),
        "a fault of longhaul's",
        int((now + args["notice_s"]) * 1000),
    )
    emit("answer", accepted=accepted, refusal=refusal, at=now)
    emit("end")
