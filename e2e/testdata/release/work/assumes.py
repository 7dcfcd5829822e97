"""Assumes what Anyscale provides, and spills."""

import time
from pathlib import Path

import ray
from ray.job_submission import JobSubmissionClient

shared = Path("/mnt/cluster_storage/word")
shared.write_text("shared")
assert ray.get(ray.remote(lambda: shared.read_text()).remote()) == "shared"
assert JobSubmissionClient("http://127.0.0.1:8265").list_jobs()
held = [ray.put(bytes(30_000_000)) for _ in range(5)]
time.sleep(15)  # The dashboard polls the raylet.
