name: many-actors
description: A growing cluster launches thousands of actors, and its dashboard keeps answering.
team: core

params:
  ray_version: ""          # these four describe the local cluster, which --cluster or --ray-address replaces
  python: ""
  cpus_per_node: 8
  max_nodes: 16
  total_actors: [10000, 20000]
  cpus_per_actor: 0.2
  progress_every: 30s      # 0 waits in one call
  scale_step: 1000         # the most CPUs that are asked for at a time
  stall_timeout: 5m        # for a cluster that has stopped growing
  cool_down: 60s
under_test: [ray_version, python]

sizes:
  smoke:
    total_actors: [5, 10]
    progress_every: 5s

cluster:
  local:
    cpus: ${{ cpus_per_node }}
    max_nodes: ${{ max_nodes }}
    ray_version: ${{ ray_version }}
    python: ${{ python }}

steps:
  - actors:
      counts: ${{ total_actors }}
      cpus_per_actor: ${{ cpus_per_actor }}
      progress_every: ${{ progress_every }}
      scale_step: ${{ scale_step }}
      stall_timeout: ${{ stall_timeout }}
      cool_down: ${{ cool_down }}

gates:
  - actors._dashboard_test_success
