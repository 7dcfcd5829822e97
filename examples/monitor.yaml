cluster: local
steps:
  - serve: {app: echo, replicas: 2}
  - load: {url: /echo, rate: 10, duration: 3m}
gates:
  - cluster.memory_mb.proxy.max < 500
  - cluster.open_files.replica.max < 200
  - cluster.replicas.last == 2
