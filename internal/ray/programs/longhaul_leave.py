"""Removes from an attached cluster what outlives the run's jobs."""

import contextlib
from typing import Any

import ray
from longhaul_driver import emit
from longhaul_request import request
from ray.util.placement_group import PlacementGroup, remove_placement_group


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    request(args["run"], 0)
    for group in args["placement_groups"]:
        remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(group))))
    for actor in args["actors"]:
        with contextlib.suppress(ValueError):  # It has ended meanwhile.
            ray.kill(ray.get_actor(actor["name"], namespace=actor["ray_namespace"]))
    if args["apps"]:
        from ray import serve

        # With no Serve, as after a deploy that failed early, the status is empty.
        for name in set(args["apps"]) & set(serve.status().applications):
            serve.delete(name)
        if args["started_serve"] and not serve.status().applications:
            serve.shutdown()
    emit("end")
