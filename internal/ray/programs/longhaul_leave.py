"""Removes from an attached cluster what outlives the run's jobs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import ray
from longhaul_driver import emit, fail
from longhaul_request import request
from ray.util.placement_group import PlacementGroup, remove_placement_group


@contextlib.contextmanager
def part(what: str, left: list[str]) -> Iterator[None]:
    """Notes a failure, so that it keeps nothing else on the cluster."""
    try:
        yield
    except Exception as error:
        left.append(f"{what} was not removed: {type(error).__name__}: {error}")


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    left: list[str] = []
    with part("the request to the autoscaler", left):
        request(args["run"], 0)
    for group in args["placement_groups"]:
        with part(f"the placement group {group}", left):
            remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(group))))
    for actor in args["actors"]:
        # A ValueError says that it has ended meanwhile.
        with part(f"the actor {actor['name']}", left), contextlib.suppress(ValueError):
            ray.kill(ray.get_actor(actor["name"], namespace=actor["ray_namespace"]))
    if args["apps"]:
        from ray import serve

        for name in args["apps"]:
            with part(f"the app {name}", left):
                # With no Serve, as after a deploy that failed early, the status is empty.
                if name in serve.status().applications:
                    serve.delete(name)
        with part("Serve", left):
            if args["started_serve"] and not serve.status().applications:
                serve.shutdown()
    if left:
        fail("; ".join(left), 12)
    emit("end")
