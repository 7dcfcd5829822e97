# https://github.com/ray-project/ray/issues/55976
description: A pipeline serves again once the killed replica of its first stage is replaced.
params:
  trigger: true              # pass the first stage's response on, instead of awaiting it

cluster:
  local: {ray_version: 2.54.0}

steps:
  - serve: {config: apps/pipeline.yaml}
  - parallel:
      - id: during
        load:
          url: '${{ trigger ? "/" : "/?await=1" }}'
          rate: 5
          request_timeout: 3s
          until: chaos
      - chaos:
          faults: [kill: {target: replica, name: First}]
          every: 10s
  - id: afterwards
    check: {url: "/?await=1", request_timeout: 15s}

gates:
  - during.availability >= 0       # what was in flight is lost either way
  - during.outage_s < 600 && during.outage_at_end_s < 600
