# A longhaul test: deploy a Serve config on a new Ray cluster, and send it steady load.

# Change a param for one run with --set, as in --set duration=8h.
params:
  # The path that gets the requests.
  url: /price
  rate: 10           # requests a second
  duration: 1h       # or forever, until `longhaul finish`
  max_p99_ms: 1000
  ray_version: ""    # empty means the Ray that you have, or else longhaul's default
under_test: [ray_version]

# --size smoke is a quick try.
sizes:
  smoke: {duration: 30s}

# Ray runs on this machine. To use a cluster that is already running, give --ray-address.
cluster:
  local:
    nodes: 1
    cpus: 8    # what Ray may schedule on each node, whatever the machine has
    ray_version: ${{ ray_version }}

steps:
  # Deploy, and wait until every replica runs. working_dir is the code to send to Ray.
  - serve:
      config: serve.yaml
      working_dir: .

  # Send one request. The run ends here unless the reply has a 2xx status.
  - check: &request
      url: ${{ url }}
      # method: POST
      # headers: {Content-Type: application/json}
      # request_body: '{"text": "hello"}'
      # contains: a text that every good reply has

  # Send the same request at a steady rate, and measure the replies.
  - id: traffic
    load:
      <<: *request
      rate: ${{ rate }}
      duration: ${{ duration }}

# The test passes if all steps pass and all gates are true.
gates:
  - traffic.availability > 0.999
  - traffic.latency_p99_ms < max_p99_ms
