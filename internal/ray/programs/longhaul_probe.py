"""Polls the dashboard from the head until its standard input closes.

It prints a line when it begins, and then what it saw as JSON. The endpoints are
those of Ray's own dashboard test.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import select
import sys
import time
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

ENDPOINTS = [
    "/logical/actors",
    "/nodes?view=summary",
    "/",
    "/api/cluster_status",
    "/events",
    "/api/jobs/",
    "/api/v0/logs?node_id={node}",
    "/api/prometheus_health",
]
# At a second, the probe would cost about 7% of the launch rate on two cores.
PAUSE_S = 5.0
TIMEOUT_S = 30.0


def token() -> str:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token")
    return os.environ.get("RAY_AUTH_TOKEN") or (path.read_text().strip() if path.is_file() else "")


def memory_mb(gcs: str) -> float | None:
    """Adds up what this cluster's dashboard and its modules' processes do not share."""
    import ray  # noqa: F401, I001 - Ray may bring its own psutil.
    import psutil

    port = gcs.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline"]):
        args = process.info["cmdline"] or []
        is_dashboard = any(arg.endswith("dashboard/dashboard.py") for arg in args)
        if is_dashboard and any(a.startswith("--gcs-address") and a.endswith(port) for a in args):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                return float(sum(member.memory_full_info().uss for member in family) / 1e6)
    return None


def main() -> None:
    target = json.loads(sys.argv[1])
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    # A dashboard with tokens off refuses a request that has one.
    if os.environ.get("RAY_AUTH_MODE", "").lower() != "disabled" and token():
        opener.addheaders = [("Authorization", f"Bearer {token()}")]
    latency_us: Counter[int] = Counter()
    unanswered = 0
    print(flush=True)
    while True:
        for endpoint in ENDPOINTS:
            began = time.perf_counter()
            try:
                with opener.open(target["url"] + endpoint.format(**target), timeout=TIMEOUT_S) as r:
                    r.read()
                latency_us[int(float(f"{(time.perf_counter() - began) * 1e6:.3g}"))] += 1
            except urllib.error.HTTPError as error:
                # Older and newer Rays lack some endpoints, and few clusters have Prometheus.
                unanswered += error.code != 404 and "prometheus" not in endpoint
            except (OSError, http.client.HTTPException):
                unanswered += 1
        if select.select([sys.stdin], [], [], PAUSE_S)[0]:
            break
    seen = {"latency_us": latency_us, "unanswered": unanswered}
    print(json.dumps(seen | {"memory_mb": memory_mb(target["gcs"])}))


if __name__ == "__main__":
    main()
