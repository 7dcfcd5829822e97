"""Starts a Ray of its own, reports once, and hangs."""

import json
import os
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster

cluster = Cluster()
cluster.add_node(num_cpus=1, object_store_memory=80_000_000, include_dashboard=False)
ray.init(address=cluster.address)
answer = ray.get(ray.remote(lambda: 42).remote())
Path(os.environ["TEST_OUTPUT_JSON"]).write_text(
    json.dumps({"answer": answer, "last_update": time.time()})
)
time.sleep(3600)
