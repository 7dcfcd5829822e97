params:
  image: rayproject/ray:2.54.0
  redis_image: redis:7
under_test: [image]

cluster:
  kuberay:
    image: ${{ image }}
    workers: 2
    fault_tolerance: true       # Serve outlives its head
    redis_image: ${{ redis_image }}

steps:
  - serve: {app: hey, replicas: 2}
  - parallel:
      - id: traffic
        load:
          url: /hey
          on: pod
          rate: 10
          request_timeout: 2s
          retries: 3
          skip: 10s
          until: kill_pods
      - kill_pods: {every: 90s, head_every: 2, duration: 3m}

gates:
  - traffic.availability > 0.95
  - traffic.outage_s < 30
  - kill_pods.recovery_max_s < 180
