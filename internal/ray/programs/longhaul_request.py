"""Asks the autoscaler for CPUs, or with none takes the run's request back.

A cluster has one request for all its users. So a ledger in Ray's key-value store
keeps the most that each run has asked for, and what anybody else had asked for.
"""

import json
from collections import Counter
from typing import Any

import ray
from longhaul_driver import emit
from ray.autoscaler.sdk import request_resources
from ray.experimental import internal_kv

LEDGER = b"longhaul-requests"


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


def summary(bundles: list[dict[str, float]]) -> dict[str, int]:
    return Counter(json.dumps({k: float(v) for k, v in sorted(b.items())}) for b in bundles)


def request(run: str, cpus: int) -> None:
    ledger = json.loads(internal_kv._internal_kv_get(LEDGER) or '{"runs": {}, "written": null}')
    runs = ledger["runs"]
    if not cpus and run not in runs:
        return
    if cpus:
        runs[run] = max(cpus, runs.get(run, 0))
    else:
        del runs[run]
    current = current_request()
    # A request that is neither the last one written nor the one before it is somebody else's.
    if summary(current) not in (ledger["written"], ledger.get("before")):
        ledger["others"] = current
    others = ledger["others"]
    more = max(runs.values(), default=0) - sum(bundle.get("CPU", 0) for bundle in others)
    wanted = others + [{"CPU": 1}] * max(int(more), 0)
    ledger |= {"written": summary(wanted), "before": summary(current)}
    internal_kv._internal_kv_put(LEDGER, json.dumps(ledger))
    request_resources(bundles=wanted)
    if runs:
        internal_kv._internal_kv_put(LEDGER, json.dumps(ledger | {"before": None}))
    else:
        internal_kv._internal_kv_del(LEDGER)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    request(args["run"], args["cpus"])
    emit("end")
