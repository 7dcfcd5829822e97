name: serve-soak
description: A batched Serve app stays available and keeps its speed under steady load.
team: serve

params:
  ray_version: ""          # the Ray under test; empty takes the one found, or the pinned one
  python: ""               # or a Python that has Ray installed
  nodes: 5
  replicas: 30
  batch: 16
  batch_wait: 10ms         # a batch holds what reaches one replica in this time
  tool: builtin            # or hey
  duration: 24h            # or forever, ended by `longhaul finish`
  round: 60m
  request_timeout: 30s     # a small machine takes 8 s for a reply at the full size
  stall_timeout: 2m
  min_availability: 0.9995
  max_outage_s: 15
  max_outage_share: 0.01   # of the whole time, in outages of more than a second
  max_decay: 0.2           # how far the last round may fall below the first
  max_p99_growth: 2        # how many times the first round's p99 the last one's may be
under_test: [ray_version, python]

sizes:
  smoke:
    nodes: 2
    replicas: 4
    batch: 8
    duration: 30s
    round: 10s
    request_timeout: 10s
    stall_timeout: 15s
    max_outage_s: 5
    max_outage_share: 0.2
    max_decay: 0.5         # rounds this short are noisy
    max_p99_growth: 3.5

cluster:
  local:
    nodes: ${{ nodes }}
    cpus: 8
    object_store_mb: 100
    ray_version: ${{ ray_version }}
    python: ${{ python }}

steps:
  - wait_nodes: ${{ nodes }}
  - serve:
      app: echo
      replicas: ${{ replicas }}
      batch: ${{ batch }}
      batch_wait: ${{ batch_wait }}
      sleep: 10ms
  - check: {url: /echo, body: hi 0}
  - warm_up: {url: /echo, requests: 5}
  - id: traffic
    load:
      tool: ${{ tool }}
      url: /echo
      connections: ${{ ceil(replicas * batch * 0.75) }}
      duration: ${{ duration }}
      round: ${{ round }}
      request_timeout: ${{ request_timeout }}
      stall_timeout: ${{ stall_timeout }}
  - id: batching           # gives batching.mean_batch_size
    check: {url: /echo/stats, metrics: true}

gates:
  - traffic.availability > min_availability
  - traffic.outage_s < max_outage_s
  - traffic.outage_total_s < traffic.duration_s * max_outage_share
  - traffic.last_round_throughput >= traffic.first_round_throughput * (1 - max_decay)
  - traffic.last_round_latency_p99_ms <= traffic.first_round_latency_p99_ms * max_p99_growth
