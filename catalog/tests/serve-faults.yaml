name: serve-faults
description: A Serve app recovers from each kind of fault in turn, under load.
team: serve

params:
  ray_version: ""          # these three describe the local cluster, which --cluster replaces
  python: ""
  nodes: 3
  config: ""               # your own Serve config; else the built-in app hey
  replicas: 3              # of the built-in app
  url: ""                  # the request to your app
  method: ""
  headers: {}
  request_body: ""
  body: ""                 # the whole reply that is expected, or
  body_contains: ""        # a text within it; with neither, any 2xx reply is good
  rate: 20
  request_timeout: 5s
  retries: 3
  faults:
    - kill: replica
    - freeze: {target: replica, for: 10s}
    - kill: proxy
    - freeze: {target: proxy, for: 5s}
    - kill: controller
    - freeze: {target: controller, for: 10s}
    - drain: {target: node, notice: 30s}
    - kill: node
    - freeze: {target: node, for: 10s}
    - kill: gcs
    - freeze: {target: gcs, for: 10s}
    - kill: redis
    - freeze: {target: redis, for: 5s}
  every: 60s
  duration: 1h
  seed: 0                  # else one is taken from the run's id
  only: []                 # the numbers of the faults to repeat, with their run's seed
  recover_within: 3m
  min_availability: 0.99
  max_outage_s: 30         # a request that is sent to a frozen process waits for it
under_test: [ray_version, python]

refuse:
  - params: [replicas]
    if: ${{ config != "" }}
    because: the Serve config decides that
  - params: [url, method, headers, request_body, body, body_contains]
    if: ${{ config == "" }}
    because: the built-in app has one request; give a config

sizes:
  smoke:
    nodes: 2
    replicas: 2
    rate: 5
    faults:
      - kill: gcs            # first, so that the monitor has time to see what it leaves broken
      - kill: replica
      - freeze: {target: proxy, for: 2s}
      - kill: controller
      - drain: {target: node, notice: 2s}
    every: 2s
    duration: 10s
    min_availability: 0.9

x-request: &request
  url: '${{ config == "" ? "/hey" : url == "" ? "/" : url }}'
  method: ${{ method }}
  headers: ${{ headers }}
  request_body: '${{ request_body == "" ? nil : request_body }}'
  body: '${{ config == "" ? "hey" : body == "" ? nil : body }}'
  contains: '${{ body_contains == "" ? nil : body_contains }}'

cluster:
  local:
    nodes: ${{ nodes }}
    fault_tolerance: true
    ray_version: ${{ ray_version }}
    python: ${{ python }}

steps:
  - serve: '${{ config == "" ? {app: "hey", replicas: replicas} : {config: config} }}'
  - check: *request
  - parallel:
      - id: traffic
        load:
          <<: *request
          rate: ${{ rate }}
          request_timeout: ${{ request_timeout }}
          retries: ${{ retries }}
          until: chaos
      - chaos:
          faults: ${{ faults }}
          one_at_a_time: true
          every: ${{ every }}
          duration: ${{ duration }}
          seed: ${{ seed }}
          only: ${{ only }}
          recover_within: ${{ recover_within }}
  - id: afterwards
    check: *request

gates:
  - traffic.availability > min_availability
  - traffic.outage_s < max_outage_s
