"""Runs a Ray cluster of several nodes on this machine, until it is ended.

Usage: local_cluster.py CONFIG_JSON. It writes ready.json beside the config once
every node is up, and failure.json if Ray cannot start or loses its head. It adds
nodes up to the number in wanted.json, and replaces a worker node that is lost. The
folder `expected` names what a fault is about to hit: the GCS and Redis are then
restarted too, and a node is left out of losses.log.
longhaul sets the environment that keeps Ray to itself, and ends the processes.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import platform
import secrets
import socket
import subprocess
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster

LOOPBACK = "127.0.0.1"
# Without any of these a node or the whole cluster is gone.
VITAL_PROCESSES = {"gcs_server", "raylet", "dashboard"}
MACHINE_ERRORS = {errno.ENOSPC, errno.EMFILE, errno.EADDRINUSE}
# How long after a recovery a process may still end of the fault.
AFTERMATH_S = 30
# A port is kept only for as long as its socket is.
RESERVED: list[socket.socket] = []


def publish(path: Path, content: dict[str, Any]) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content))
    partial.replace(path)


def fail(folder: Path, reason: str, infra: bool = False) -> NoReturn:
    publish(folder / "failure.json", {"reason": reason, "infra": infra})
    sys.exit(1)


def reserve_port(port: int = 0) -> socket.socket:
    """Keeps a port from other programs, while the server meant for it can still bind it.

    Serve's proxies share their port by SO_REUSEPORT, so two clusters that chose
    the same one would split each other's load without any error.
    """
    holder = socket.socket()
    holder.bind((LOOPBACK, port))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def reserve_default_port(port: int, folder: Path) -> socket.socket:
    """Waits out the connections of the test before, but takes no port that is served."""
    for _ in range(150):
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                break
        try:
            return reserve_port(port)
        except OSError:
            time.sleep(0.5)
    fail(folder, f"the test needs Ray's default port {port}, which another program has", True)


def waiting_bundles(address: str) -> list[dict[str, float]]:
    try:
        demands = get_cluster_status(address, 5).resource_demands
    except Exception:  # A fault may have hit the GCS.
        return []
    waiting = [*demands.ray_task_actor_demand, *demands.placement_group_demand]
    return [each.bundle for demand in waiting for each in demand.bundles_by_count]


def fits(bundle: dict[str, float], group: dict[str, Any]) -> bool:
    offered = {"CPU": group["cpus"], "memory": float("inf"), **group.get("resources", {})}
    return all(offered.get(name, 0) >= amount for name, amount in bundle.items())


def describe(name: str, process: subprocess.Popen[bytes]) -> str:
    code = process.returncode
    end = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    return f"Ray's {name} process {end}"


def restart_gcs(head: Any) -> None:
    """Restarts the dashboard too, as a new head would.

    One that outlives its GCS never subscribes to the next, and hears no more of nodes or actors.
    """
    import psutil  # Ray may bring its own.

    head.kill_gcs_server(check_alive=False)
    head.start_gcs_server()
    with contextlib.suppress(psutil.Error):
        dashboard = psutil.Process(head.all_processes["dashboard"][0].process.pid)
        for process in [*dashboard.children(), dashboard]:
            with contextlib.suppress(psutil.Error):
                process.kill()
        dashboard.wait()  # It has its ports until then.
    head.kill_dashboard(check_alive=False)
    head.start_api_server(include_dashboard=True, raise_on_failure=True)


class Redis:
    """Keeps its data over a restart."""

    def __init__(self, program: str, folder: Path) -> None:
        self._program, self._folder = program, folder
        RESERVED.append(reserve_port())
        self.port, self.password = RESERVED[-1].getsockname()[1], secrets.token_hex()
        (folder / "redis.conf").write_text(
            f'bind {LOOPBACK}\nport {self.port}\nrequirepass {self.password}\nsave ""\n'
            "appendonly yes\nloglevel warning\n"
        )
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen([self._program, "./redis.conf"], cwd=self._folder)
        (self._folder / "redis.pid").write_text(str(self.process.pid))
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, self.port)) == 0:
                    return
            time.sleep(0.05)
        fail(self._folder, f"Redis did not start: it exited with {self.process.returncode}", True)


class Holder:
    def __init__(self, config: dict[str, Any], folder: Path) -> None:
        self._config, self._folder = config, folder
        self._redis = Redis(config["redis"], folder) if config.get("redis") else None
        self.cluster: Any = Cluster()
        self._nodes: list[Any] = []
        self._started = 0
        self._groups: list[dict[str, Any]] = config.get("worker_groups", [])
        # The shape of each node: first those of the start, then those that growth has chosen.
        self._shapes = [config.get("head", {})]
        self._shapes += [group for group in self._groups for _ in range(group["workers"])]

    def _head_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "include_dashboard": True,
            "dashboard_host": LOOPBACK,
            "dashboard_port": 0,
            "gcs_server_port": 0,
        }
        if self._config.get("default_ports"):
            RESERVED.append(reserve_default_port(8265, self._folder))
            settings["dashboard_port"] = 8265
        if self._redis:
            # What is restarted must have the port of the one before.
            for name in ("gcs_server_port", "dashboard_port"):
                if not settings[name]:
                    RESERVED.append(reserve_port())
                    settings[name] = RESERVED[-1].getsockname()[1]
            settings["external_addresses"] = [f"{LOOPBACK}:{self._redis.port}"]
            settings["redis_password"] = self._redis.password
        return settings

    def _start_node(self, index: int) -> Any:
        # Given 0, Ray 2.52 and 2.53 would listen on one port and advertise another.
        agent_port = reserve_port()
        self._started += 1
        shape = {**self._config, **self._shapes[index]}
        resources = {**self._config.get("resources", {}), **shape.get("resources", {})}
        try:
            node = self.cluster.add_node(
                node_ip_address=LOOPBACK,
                temp_dir=self._config["temp_dir"],
                num_cpus=shape["cpus"],
                object_store_memory=shape["object_store_mb"] * 2**20,
                resources={f"node_{index}": 1, **resources},
                labels=shape.get("labels", {}),
                dashboard_agent_listen_port=agent_port.getsockname()[1],
                # Each node unpacks a working_dir afresh, and would do so under the others' feet.
                runtime_env_dir_name=f"runtime_resources_{self._started}",
                **(self._head_settings() if index == 0 else {}),
            )
        except Exception as error:
            traceback.print_exc()
            infra = isinstance(error, OSError) and error.errno in MACHINE_ERRORS
            fail(self._folder, f"Ray did not start: {type(error).__name__}: {error}", infra)
        node.longhaul_agent_port = agent_port  # It is kept for as long as the node is.
        return node

    def _groups_with_room(self) -> list[dict[str, Any]]:
        return [g for g in self._groups if sum(s is g for s in self._shapes) < g["max_workers"]]

    def meet_demand(self) -> None:
        """Adds one node for what waits, as an autoscaler would."""
        groups = self._groups_with_room()
        bundles = waiting_bundles(self.cluster.address) if groups else []
        for group in groups:
            if any(fits(bundle, group) for bundle in bundles):
                self._shapes.append(group)
                self.grow(len(self._shapes))
                return

    def grow(self, nodes: int) -> None:
        for index in range(len(self._nodes), nodes):
            if index == len(self._shapes):
                self._shapes.append(next(iter(self._groups_with_room()), {}))
            self._nodes.append(self._start_node(index))
            print(f"node {index + 1} of {nodes} is up", flush=True)

    def _is_expected(self, name: str) -> bool:
        """The file has the path of the fault's outcome, which is written when it is over."""
        try:
            outcome = Path((self._folder / "expected" / name).read_text())
        except FileNotFoundError:
            return False
        return not outcome.exists() or time.time() - outcome.stat().st_mtime < AFTERMATH_S

    def _replace(self, index: int, reason: str) -> None:
        lost = self._nodes[index]
        print(f"node {index} is replaced: {reason}", flush=True)
        if not self._is_expected(lost.node_id):
            with (self._folder / "losses.log").open("a") as losses:
                print(reason, file=losses)
        lost.kill_all_processes(check_alive=False, wait=True)
        self.cluster.worker_nodes.remove(lost)
        self._nodes[index] = self._start_node(index)

    def mend(self) -> None:
        """Ends the program if what has died cannot be mended."""
        if self._redis and self._redis.process.poll() is not None:
            if not self._is_expected("redis"):
                fail(self._folder, f"Redis ended with {self._redis.process.returncode}", True)
            self._redis.start()
        for index, node in enumerate(self._nodes):
            for name, process in node.dead_processes():
                if name == "gcs_server" and self._redis and self._is_expected("gcs"):
                    print(f"the GCS is restarted: {describe(name, process)}", flush=True)
                    restart_gcs(node)
                    return
                elif name == "raylet" and index > 0:
                    self._replace(index, describe(name, process))
                    return  # That took a while, in which the head may have died.
                elif name in VITAL_PROCESSES:
                    fail(self._folder, describe(name, process))


def main() -> None:
    config_path = Path(sys.argv[1])
    folder = config_path.parent
    config = json.loads(config_path.read_text())
    serve_port = (
        reserve_default_port(8000, folder) if config.get("default_ports") else reserve_port()
    )
    # A head posts one report even with usage stats off, and looks for Prometheus.
    # Both go to a port on which nothing can listen.
    dead_end = socket.socket()
    dead_end.bind((LOOPBACK, 0))
    for name in ("RAY_USAGE_STATS_REPORT_URL", "RAY_PROMETHEUS_HOST"):
        os.environ[name] = f"http://{LOOPBACK}:{dead_end.getsockname()[1]}"
    # The dashboard would take any free port for 0, but then not say which.
    metrics_port = reserve_port()
    os.environ["DASHBOARD_METRIC_PORT"] = str(metrics_port.getsockname()[1])
    # Ray's 30 s are too few for a dashboard that restarts beside a load, on a small machine.
    os.environ.setdefault("RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT", "300")
    holder = Holder(config, folder)
    holder.grow(config["nodes"])
    cluster = holder.cluster
    publish(
        folder / "ready.json",
        {
            "dashboard_url": f"http://{cluster.webui_url}",
            "serve_url": f"http://{LOOPBACK}:{serve_port.getsockname()[1]}",
            "address": cluster.address,
            "environment": {
                "ray_version": ray.__version__,
                "ray_commit": ray.__commit__,
                "python_version": platform.python_version(),
            },
        },
    )
    wanted = folder / "wanted.json"
    while True:
        time.sleep(0.5)
        holder.mend()
        holder.meet_demand()
        if wanted.exists():
            holder.grow(json.loads(wanted.read_text()))


if __name__ == "__main__":
    main()
