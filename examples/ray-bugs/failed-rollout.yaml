# https://github.com/ray-project/ray/pull/66252
description: A rolling update whose replicas cannot start costs no request, since the old ones still run.
params:
  ray_version: 2.54.0
under_test: [ray_version]

cluster:
  local: {ray_version: "${{ ray_version }}"}

steps:
  - serve: {config: apps/good-build.yaml}
  - parallel:
      - id: traffic
        load: {url: /, rate: 10, request_timeout: 30s, until: rollout}
      - id: rollout
        sequence:
          - upgrade: {config: apps/bad-build.yaml, expect: failure}
          - sleep: 5s

gates:
  - traffic.failures == 0
