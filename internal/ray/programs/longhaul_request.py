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
# A bundle has its label selector under this key, which can name no resource.
LABELS = ""
NOT_IN = 2

Bundle = dict[str, Any]


def bundle_of(request: Any) -> Bundle:
    """Reads one of autoscaler v2's, whose amounts are floats. request_resources takes integers."""
    bundle = {k: int(v) if v == int(v) else v for k, v in request.resources_bundle.items()}
    labels = {}
    for selector in getattr(request, "label_selectors", []):
        for rule in selector.label_constraints:
            negation = "!" if rule.operator == NOT_IN else ""
            labels[rule.label_key] = f"{negation}in({','.join(sorted(rule.label_values))})"
    return {**bundle, LABELS: labels} if labels else bundle


def current_request() -> list[Bundle]:
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if not is_autoscaler_v2():
        return list(
            json.loads(internal_kv._internal_kv_get(b"autoscaler_resource_request") or "[]")
        )
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    reply = GetClusterStatusReply()
    reply.ParseFromString(internal_kv.internal_kv_get_gcs_client().get_cluster_status())
    return [
        bundle_of(shape.request)
        for constraint in reply.cluster_resource_state.cluster_resource_constraints
        for shape in constraint.resource_requests
        for _ in range(shape.count)
    ]


def replace_request(bundles: list[Bundle]) -> None:
    amounts = [{k: v for k, v in bundle.items() if k != LABELS} for bundle in bundles]
    if any(LABELS in bundle for bundle in bundles):
        selectors = [bundle.get(LABELS, {}) for bundle in bundles]
        request_resources(bundles=amounts, bundle_label_selectors=selectors)
    else:
        request_resources(bundles=amounts)


def summary(bundles: list[Bundle]) -> dict[str, int]:
    return Counter(
        json.dumps({k: v if k == LABELS else float(v) for k, v in b.items()}, sort_keys=True)
        for b in bundles
    )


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
    replace_request(wanted)
    if runs:
        internal_kv._internal_kv_put(LEDGER, json.dumps(ledger | {"before": None}))
    else:
        internal_kv._internal_kv_del(LEDGER)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    request(args["run"], args["cpus"])
    emit("end")
