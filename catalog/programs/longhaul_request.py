"""Asks the autoscaler for CPUs, or with none takes the run's request back.

A cluster has one request for all its users. What it held before the run's first
is kept in Ray's key-value store, stays part of the request, and is restored.
"""

import json
from typing import Any

import ray
from longhaul_driver import emit
from ray.autoscaler.sdk import request_resources
from ray.experimental import internal_kv


def current_request() -> list[dict[str, float]]:
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if not is_autoscaler_v2():
        return list(
            json.loads(internal_kv._internal_kv_get(b"autoscaler_resource_request") or "[]")
        )
    from ray.autoscaler.v2.sdk import get_cluster_status

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    return [
        dict(shape.bundle)
        for demand in status.resource_demands.cluster_constraint_demand
        for shape in demand.bundles_by_count
        for _ in range(shape.count)
    ]


def request(run: str, cpus: int) -> None:
    key = f"longhaul-request-{run}".encode()
    saved = internal_kv._internal_kv_get(key)
    if saved is None and not cpus:
        return
    others = current_request() if saved is None else json.loads(saved)
    internal_kv._internal_kv_put(key, json.dumps(others))
    more = cpus - sum(bundle.get("CPU", 0) for bundle in others)
    request_resources(num_cpus=max(int(more), 0), bundles=others)
    if not cpus:
        internal_kv._internal_kv_del(key)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    request(args["run"], args["cpus"])
    emit("end")
