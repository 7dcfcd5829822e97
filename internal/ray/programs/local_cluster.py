"""Runs a Ray cluster of several nodes on this machine, until it is ended.

Usage: local_cluster.py CONFIG_JSON. It writes ready.json beside the config once
every node is up, and failure.json if Ray cannot start or loses its head. It adds
nodes up to the number in wanted.json, and replaces a worker node that is lost. The
folder `expected` names what a fault is about to hit: the GCS and Redis are then
restarted too, and a node is left out of losses.log.
longhaul sets the environment that keeps Ray to itself, and ends the processes.
"""

from __future__ import annotations

import errno
import json
import os
import platform
import secrets
import subprocess
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

import ray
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


def reserve_port() -> socket.socket:
    """Keeps a port from other programs, while the server meant for it can still bind it.

    Serve's proxies share their port by SO_REUSEPORT, so two clusters that chose
    the same one would split each other's load without any error.
    """
    holder = socket.socket()
    holder.bind((LOOPBACK, 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def describe(name: str, process: subprocess.Popen[bytes]) -> str:
    code = process.returncode
    end = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
    return f"Ray's {name} process {end}"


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

    def _head_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "include_dashboard": True,
            "dashboard_host": LOOPBACK,
            "dashboard_port": 0,
            "gcs_server_port": 0,
        }
        if self._redis:
            # A GCS that is restarted must have the port of the one before.
            RESERVED.append(reserve_port())
            settings["gcs_server_port"] = RESERVED[-1].getsockname()[1]
            settings["external_addresses"] = [f"{LOOPBACK}:{self._redis.port}"]
            settings["redis_password"] = self._redis.password
        return settings

    def _start_node(self, index: int) -> Any:
        # Given 0, Ray 2.52 and 2.53 would listen on one port and advertise another.
        agent_port = reserve_port()
        self._started += 1
        try:
            node = self.cluster.add_node(
                node_ip_address=LOOPBACK,
                temp_dir=self._config["temp_dir"],
                num_cpus=self._config["cpus"],
                object_store_memory=self._config["object_store_mb"] * 2**20,
                resources={f"node_{index}": 1, **self._config.get("resources", {})},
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

    def grow(self, nodes: int) -> None:
        for index in range(len(self._nodes), nodes):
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
                    node.kill_gcs_server(check_alive=False)
                    node.start_gcs_server()
                elif name == "raylet" and index > 0:
                    self._replace(index, describe(name, process))
                    return  # That took a while, in which the head may have died.
                elif name in VITAL_PROCESSES:
                    fail(self._folder, describe(name, process))


def main() -> None:
    config_path = Path(sys.argv[1])
    folder = config_path.parent
    serve_port = reserve_port()
    # A head posts one report even with usage stats off, and looks for Prometheus.
    # Both go to a port on which nothing can listen.
    dead_end = socket.socket()
    dead_end.bind((LOOPBACK, 0))
    for name in ("RAY_USAGE_STATS_REPORT_URL", "RAY_PROMETHEUS_HOST"):
        os.environ[name] = f"http://{LOOPBACK}:{dead_end.getsockname()[1]}"
    # The dashboard would take any free port for 0, but then not say which.
    metrics_port = reserve_port()
    os.environ["DASHBOARD_METRIC_PORT"] = str(metrics_port.getsockname()[1])
    config = json.loads(config_path.read_text())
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
        if wanted.exists():
            holder.grow(json.loads(wanted.read_text()))


if __name__ == "__main__":
    main()
