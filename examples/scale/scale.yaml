cluster:
  local: {nodes: 1, cpus: 2}

steps:
  - scale: {nodes: 2}
  - actors: {counts: [5, 10]}
  - serve: {app: hey, replicas: 2}
  - id: traffic
    load: {url: /hey, on: every_node, connections: 4, duration: 10s}

gates:
  - actors.many_nodes_actor_tests_10.total_time < 120
  - traffic.nodes >= 2
