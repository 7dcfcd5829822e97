# https://github.com/ray-project/ray/issues/61263
description: Serve replaces a replica whose event loop is blocked.
params:
  own_health_check: false    # an empty check_health is enough to work around the bug

cluster:
  local: {ray_version: 2.54.0}

steps:
  - serve:
      config: '${{ own_health_check ? "apps/blocked-checked.yaml" : "apps/blocked.yaml" }}'
  - check: /
  - warm_up: {url: "/?block=1", request_timeout: 1s, ignore_errors: true}
  - id: traffic
    load: {url: /, rate: 2, request_timeout: 3s, duration: 35s}

gates:
  - traffic.outage_at_end_s == 0
  - traffic.availability > 0 && traffic.outage_s < 35     # the time until the replacement is lost either way
  - cluster.crashes <= 1
