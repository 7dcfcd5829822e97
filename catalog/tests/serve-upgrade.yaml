name: serve-upgrade
description: A rolling update of a Serve app, and its rollback, cost no request.
team: serve

params:
  ray_version: ""          # these three describe the local cluster, which --cluster or --ray-address replaces
  python: ""
  nodes: 3
  config: ""               # your own Serve config, and
  new_config: ""           # the one to update it to; else two versions of the built-in app hey
  replicas: 6              # of the built-in app
  url: ""                  # the request to your app
  method: ""
  headers: {}
  request_body: ""
  body: ""                 # the whole reply that both versions give, or
  body_contains: ""        # a text within it; with neither, any 2xx reply is good
  rate: 50
  request_timeout: 10s
  pause: 5m                # of steady load before, between and after the two
  max_failures: 0
  max_outage_s: 5
under_test: [ray_version, python]

refuse:
  - params: [replicas]
    if: ${{ config != "" }}
    because: the Serve config decides that
  - params: [new_config, url, method, headers, request_body, body, body_contains]
    if: ${{ config == "" }}
    because: the built-in app has its own update and request; give a config

sizes:
  smoke:
    nodes: 1
    replicas: 2
    rate: 10
    request_timeout: 30s
    pause: 2s
    max_outage_s: 15       # on a machine that may have two cores

x-request: &request
  url: '${{ config == "" ? "/hey" : url == "" ? "/" : url }}'
  method: ${{ method }}
  headers: ${{ headers }}
  request_body: '${{ request_body == "" ? nil : request_body }}'
  body: '${{ config == "" ? "hey" : body == "" ? nil : body }}'
  contains: '${{ body_contains == "" ? nil : body_contains }}'
x-old: &old '${{ config == "" ? {app: "hey", replicas: replicas} : {config: config} }}'

cluster:
  local:
    nodes: ${{ nodes }}
    ray_version: ${{ ray_version }}
    python: ${{ python }}

steps:
  - serve: *old
  - check: *request
  - parallel:
      - id: traffic
        load:
          <<: *request
          rate: ${{ rate }}
          request_timeout: ${{ request_timeout }}
          until: rollout
      - id: rollout
        sequence:
          - sleep: ${{ pause }}
          - id: update
            upgrade: '${{ config == "" ? {app: "hey", replicas: replicas, sleep: "20ms"} : {config: new_config} }}'
          - sleep: ${{ pause }}
          - id: rollback
            upgrade: *old
          - sleep: ${{ pause }}

gates:
  - traffic.failures <= max_failures
  - traffic.outage_s < max_outage_s
