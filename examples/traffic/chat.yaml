cluster: local
steps:
  - serve: {app: tokens, sleep: 20ms}
  - load:
      url: /v1/chat/completions
      request_bodies: prompts.jsonl
      stream: openai
      disconnect: 0.05
      slo: {ttft: 500ms, tpot: 50ms}
      arrivals: poisson
      stages:
        - {name: up, duration: 10s, rate: 10, ramp: true}
        - {name: peak, duration: 20s, rate: 10}
gates:
  - load.stages.peak.ttft_p99_ms < 1000
  - load.stages.peak.goodput > 7
  - load.chunk_gap_max_ms < 1000
