import json
import os
import sys
import time

import ray


@ray.remote
def square(n: int) -> int:
    return n * n


ray.init()
tasks = int(sys.argv[1])
began = time.monotonic()
answers = ray.get([square.remote(n) for n in range(tasks)])
speed = tasks / (time.monotonic() - began)

metrics = {
    "wrong": sum(answer != n * n for n, answer in enumerate(answers)),
    "tasks_per_s": speed,
    "perf_metrics": [
        {"perf_metric_name": "tasks", "perf_metric_value": speed, "perf_metric_type": "THROUGHPUT"}
    ],
}
with open(os.environ["TEST_OUTPUT_JSON"], "w") as output:
    json.dump(metrics, output)
