# https://github.com/ray-project/ray/pull/65502
description: A node that gets 20 s of notice goes without a lost request.
params:
  trigger: true

cluster:
  local: {nodes: 2, ray_version: 2.54.0}

steps:
  - serve: {config: apps/slow.yaml}
  - parallel:
      - id: traffic
        load: {url: /, rate: 5, request_timeout: 60s, until: event}
      - id: event
        chaos:
          # Without the trigger, the node only pauses.
          faults: '${{ trigger ? [{drain: {notice: "20s"}}] : [{freeze: {target: "node", "for": "1s"}}] }}'
          every: 20s

gates:
  - traffic.failures == 0
