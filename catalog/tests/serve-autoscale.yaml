name: serve-autoscale
description: Replicas follow the load up and down in time, do not flap, and lose no request.
team: serve

params:
  ray_version: ""          # these three describe the local cluster, which --cluster or --ray-address replaces
  python: ""
  nodes: 2
  replicas: 8              # under the high load; the low one needs one
  stage: 10m               # the length of the high load, and of the low one after it
  lead: 2m                 # of the low load before
  upscale_delay_s: 30
  downscale_delay_s: 60
  look_back_s: 30
  up_within: 3m
  down_within: 6m
under_test: [ray_version, python]

sizes:
  smoke:
    nodes: 1
    replicas: 3
    stage: 30s
    lead: 4s
    upscale_delay_s: 1
    downscale_delay_s: 3
    look_back_s: 3
    up_within: 28s
    down_within: 28s

cluster:
  local:
    nodes: ${{ nodes }}
    ray_version: ${{ ray_version }}
    python: ${{ python }}

monitor: {every: 2s}

steps:
  - serve:
      app: hey
      sleep: 1s            # so the rate is the number of requests in flight
      autoscaling:
        min_replicas: 1
        max_replicas: ${{ replicas }}
        target_ongoing_requests: 3
        upscale_delay_s: ${{ upscale_delay_s }}
        downscale_delay_s: ${{ downscale_delay_s }}
        look_back_period_s: ${{ look_back_s }}
        metrics_interval_s: 1
  - parallel:
      - id: traffic
        load:
          url: /hey
          body: hey
          request_timeout: 30s
          stages:
            - {name: low, duration: "${{ lead }}", rate: 1}
            - {name: high, duration: "${{ stage }}", rate: "${{ 4 * replicas }}"}
            - {name: low_again, duration: "${{ stage }}", rate: 1}
      - sequence:
          - sleep: ${{ lead }}
          - {id: at_first, wait_replicas: 1, timeout: 10s}
          - {id: up, wait_replicas: "${{ replicas }}", timeout: "${{ up_within }}"}
      - sequence:
          - sleep: ${{ seconds(lead) + seconds(stage) - 2 }}s
          - {id: still_up, wait_replicas: "${{ replicas }}", timeout: 10s}
          - {id: down, wait_replicas: 1, timeout: "${{ down_within }}"}

gates:
  - traffic.failures == 0
  - cluster.replicas.turns == 1     # up, and then down
