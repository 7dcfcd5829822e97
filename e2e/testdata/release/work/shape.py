"""Passes if the cluster grows into the shape of groups.yaml."""

import os
import sys
from pathlib import Path

import ray


@ray.remote(resources={"special": 1})
def word() -> str:
    return os.environ["WORD"]


assert sys.argv[1:] == ["--smoke-test"] and os.environ["IS_SMOKE_TEST"] == "1"
assert Path("note").read_text() == "prepared\n"
seen = [ray.get(word.remote())]
for node in ray.nodes():
    seen.append(f"{node['Resources'].get('CPU', 0):g} CPUs in {node['Labels'].get('zone')}")
Path("shape.txt").write_text(", ".join(sorted(seen)))
