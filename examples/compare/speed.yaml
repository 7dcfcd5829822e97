params:
  sleep: 50ms                   # stands for the version under test
under_test: [sleep]

cluster:
  local: {cpus: 2}

steps:
  - serve: {app: hey, sleep: "${{ sleep }}"}
  - warm_up: {url: /hey, requests: 20}
  - load: {url: /hey, connections: 1, duration: 10s}

no_regression: {last: 10}
