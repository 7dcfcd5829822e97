"""Runs a Ray cluster of several nodes on this machine, until it is ended.

Usage: local_cluster.py CONFIG_JSON. It writes ready.json beside the config once
every node is up, and failure.json if Ray cannot start or loses a process. It adds
nodes up to the number in wanted.json.
longhaul sets the environment that keeps Ray to itself, and ends the processes.
"""

import errno
import json
import os
import platform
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


def grow(cluster: Any, config: dict[str, Any], nodes: int) -> None:
    for index in range(len(cluster.list_all_nodes()), nodes):
        head_only: dict[str, Any] = {}
        if index == 0:
            head_only = {
                "include_dashboard": True,
                "dashboard_host": LOOPBACK,
                "dashboard_port": 0,
                "gcs_server_port": 0,
            }
        # Given 0, Ray 2.52 and 2.53 would listen on one port and advertise another.
        RESERVED.append(reserve_port())
        cluster.add_node(
            node_ip_address=LOOPBACK,
            temp_dir=config["temp_dir"],
            num_cpus=config["cpus"],
            object_store_memory=config["object_store_mb"] * 2**20,
            resources={f"node_{index}": 1, **config.get("resources", {})},
            dashboard_agent_listen_port=RESERVED[-1].getsockname()[1],
            # Each node unpacks a working_dir afresh, and would do so under the feet of the others.
            runtime_env_dir_name=f"runtime_resources_{index}",
            **head_only,
        )
        print(f"node {index + 1} of {nodes} is up", flush=True)


def start_nodes(cluster: Any, config: dict[str, Any], nodes: int, folder: Path) -> None:
    try:
        grow(cluster, config, nodes)
    except Exception as error:
        traceback.print_exc()
        infra = isinstance(error, OSError) and error.errno in MACHINE_ERRORS
        fail(folder, f"Ray did not start: {type(error).__name__}: {error}", infra)


def await_crash(cluster: Any, config: dict[str, Any], folder: Path) -> str:
    wanted = folder / "wanted.json"
    while True:
        time.sleep(0.5)
        if wanted.exists():
            start_nodes(cluster, config, json.loads(wanted.read_text()), folder)
        for node in cluster.list_all_nodes():
            for name, process in node.dead_processes():
                if name in VITAL_PROCESSES:
                    code = process.returncode
                    end = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
                    return f"Ray's {name} process {end}"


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
    cluster: Any = Cluster()
    start_nodes(cluster, config, config["nodes"], folder)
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
    fail(folder, await_crash(cluster, config, folder))


if __name__ == "__main__":
    main()
