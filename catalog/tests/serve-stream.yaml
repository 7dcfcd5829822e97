name: serve-stream
description: Token streams stay prompt and whole, while some clients hang up.
team: serve

params:
  ray_version: ""          # these four describe the local cluster and its token app
  python: ""
  nodes: 3
  replicas: 6
  url: ""                  # or any OpenAI-compatible server, as http://host:8000/v1/chat/completions
  headers: {Content-Type: application/json}
  model: tokens
  prompt: Tell a long story.
  max_tokens: 100
  request_bodies: ""       # or a file with one JSON body a line, each with "stream": true
  streams: 200
  disconnect: 0.05
  duration: 1h
  round: 10m
  request_timeout: 30s     # the longest wait for the next token
  min_availability: 0.9995
  max_ttft_p99_ms: 2000
  max_chunk_gap_ms: 1500
under_test: [ray_version, python, model]

refuse:
  - params: [ray_version, python, nodes, replicas]
    if: ${{ url != "" }}
    because: with a url there is no cluster
  - params: [prompt, max_tokens]
    if: ${{ request_bodies != "" }}
    because: the file has the bodies

sizes:
  smoke:
    nodes: 1
    replicas: 2
    max_tokens: 10
    streams: 8
    duration: 15s
    round: 5s

cluster: '${{ url == "" ? {local: {nodes: nodes, ray_version: ray_version, python: python}} : nil }}'

steps:
  - '${{ url == "" ? {serve: {app: "tokens", replicas: replicas, sleep: "50ms"}} : nil }}'
  - id: traffic
    load:
      url: '${{ url == "" ? "/v1/chat/completions" : url }}'
      method: POST
      headers: ${{ headers }}
      request_bodies: ${{ request_bodies }}
      request_body: >-
        ${{ request_bodies != "" ? nil : toJSON({model: model, messages: [{role: "user", content: prompt}],
        max_tokens: max_tokens, stream: true, stream_options: {include_usage: true} }) }}
      stream: openai
      connections: ${{ streams }}
      disconnect: ${{ disconnect }}
      duration: ${{ duration }}
      round: ${{ round }}
      request_timeout: ${{ request_timeout }}

gates:
  - traffic.availability > min_availability
  - traffic.ttft_p99_ms < max_ttft_p99_ms
  - traffic.chunk_gap_max_ms < max_chunk_gap_ms
  - traffic.last_round_tokens_per_s > traffic.first_round_tokens_per_s / 2    # wedged replicas take it down
