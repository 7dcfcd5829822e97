"""Deploys one application of a Serve config with serve.run, which leaves the others alone."""

import importlib
import inspect
from typing import Any

import ray
from longhaul_driver import emit, fail
from ray import serve


def build(app: dict[str, Any]) -> Any:
    module, _, name = app["import_path"].replace(":", ".").rpartition(".")
    target = getattr(importlib.import_module(module), name)
    if isinstance(target, serve.Application):
        return target
    args = app.get("args") or {}
    wanted = next(iter(inspect.signature(target).parameters.values())).annotation
    return target(wanted(**args) if hasattr(wanted, "__fields__") else args)


def override(value: Any, options: dict[str, dict[str, Any]], seen: dict[int, str]) -> None:
    """Applies the config's `deployments` throughout a graph, as Serve's own deploy does."""
    if isinstance(value, serve.Application) and id(value) not in seen:
        deployment = value._bound_deployment
        seen[id(value)] = deployment.name
        override([deployment.init_args, deployment.init_kwargs], options, seen)
        value._bound_deployment = deployment.options(**options.get(deployment.name, {}))
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            override(item, options, seen)


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    app = args["app"]
    target = build(app)
    options = {d.pop("name"): d for d in app.get("deployments") or []}
    seen: dict[int, str] = {}
    override(target, options, seen)
    if unknown := sorted(set(options) - set(seen.values())):
        fail(f"the app has no deployment {unknown[0]}")
    if args["start"]:
        serve.start(**args["start"])
    serve.run(
        target,
        name=app["name"],
        route_prefix=app.get("route_prefix", "/"),
        logging_config=app.get("logging_config"),
    )
    emit("end")
