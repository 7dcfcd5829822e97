params:
  duration: 8h
  round: 30m
sizes:
  smoke: {duration: 30s, round: 10s}

cluster:
  local: {nodes: 1, cpus: 4}

steps:
  - serve: {config: serve.yaml}
  - warm_up: {url: "/words?text=hello", requests: 20}
  - id: traffic
    load:
      url: /words
      query: {text: to be or not to be}
      assert: json.words == 6
      rate: 20
      duration: ${{ duration }}
      round: ${{ round }}
      stall_timeout: 2m

gates:
  - traffic.availability > 0.9995
  - traffic.outage_s < 5
  - traffic.last_round_latency_p50_ms < 3 * traffic.first_round_latency_p50_ms
