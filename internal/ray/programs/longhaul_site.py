"""Becomes the sitecustomize of a job's script, so that the script can start a Ray of its own.

Ray adds the job's runtime environment to every ray.init, and its working_dir is
a package that only the job's own cluster has.
"""

from __future__ import annotations

import functools
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def is_another_ray(address: str | None) -> bool:
    """Finds the address as ray.init does."""
    if address in (None, "auto"):
        try:
            with open(os.environ["RAY_TMPDIR"] + "/ray/ray_current_cluster") as latest:
                address = latest.read().strip()
        except (KeyError, OSError):
            pass
        address = os.environ.get("RAY_ADDRESS") or address
    address = address or "local"
    if address == "auto" or "://" in address:
        return False
    return address.rpartition(":")[2] != os.environ.get("LONGHAUL_GCS_PORT")


def kept_apart(init: Any) -> Any:
    @functools.wraps(init)
    def wrapped(address: str | None = None, *args: Any, **kwargs: Any) -> Any:
        config = os.environ.pop(JOB_CONFIG, None) if is_another_ray(address) else None
        try:
            return init(address, *args, **kwargs)
        finally:
            if config:
                os.environ[JOB_CONFIG] = config

    return wrapped


class AfterRay:
    """Wraps ray.init once the script has imported Ray."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "ray" else None
        if not spec or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            module.init = kept_apart(module.init)

        spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


def run_the_hidden_one() -> None:
    others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec: Any = PathFinder.find_spec("sitecustomize", others)
    if spec:
        spec.loader.exec_module(type(sys)("sitecustomize"))


sys.meta_path.insert(0, AfterRay())
run_the_hidden_one()
