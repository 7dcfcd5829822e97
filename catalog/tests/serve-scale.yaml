name: serve-scale
description: Serve answers load from several nodes at once, each through its own proxy.
team: serve

params:
  ray_version: ""          # these two describe the local cluster, which --cluster or --ray-address replaces
  python: ""
  nodes: 6
  replicas: 11
  tool: builtin            # or wrk, which must be on every node
  connections: 20          # on each node
  threads: 2
  duration: 20s
  min_availability: 0.9995
  max_outage_s: 5
under_test: [ray_version, python]

sizes:
  smoke:
    nodes: 2
    replicas: 2
    connections: 4
    duration: 10s

cluster:
  local:
    nodes: ${{ nodes }}
    ray_version: ${{ ray_version }}
    python: ${{ python }}

steps:
  - wait_nodes: {nodes: "${{ nodes }}", cpus: 1}   # a head with no CPUs can carry no load
  - serve: {app: hey, replicas: "${{ replicas }}", sleep: 10ms}
  - warm_up: {url: /hey, requests: 10, on: every_node, nodes: "${{ nodes }}"}
  - id: traffic
    load:
      tool: ${{ tool }}
      url: /hey
      on: every_node
      nodes: ${{ nodes }}
      reserve_cpus: 1
      connections: ${{ connections }}
      threads: ${{ threads }}
      duration: ${{ duration }}

gates:
  - traffic.availability > min_availability
  - traffic.outage_s < max_outage_s
