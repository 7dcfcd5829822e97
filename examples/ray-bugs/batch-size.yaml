# https://github.com/ray-project/ray/issues/66140
description: One request that a batch_size_fn cannot measure does not stop the others.
params:
  trigger: true

cluster:
  local: {ray_version: 2.54.0}

steps:
  - serve: {config: apps/batches.yaml}
  - check: /?tokens=3
  - warm_up:
      url: '/?tokens=${{ trigger ? "many" : "5" }}'
      request_timeout: 2s
      ignore_errors: true
  - id: traffic
    load: {url: "/?tokens=3", rate: 5, request_timeout: 3s, duration: 10s}

gates:
  - traffic.failures == 0
