name: serve-chaos
description: A Serve app on KubeRay stays available while its pods are killed.
team: serve

params:
  image: ""                # the Ray under test; else $RAY_IMAGE, else by version or commit, else nightly
  ray_version: ""
  ray_commit: ""
  redis_image: redis:7
  locust_image: locustio/locust:2.43.3
  operator_image: ""       # else the one in the operator's manifest
  install_operator: "false"  # true, or a manifest, a kustomize folder or a URL
  context: ""              # else the kubeconfig's current one
  namespace: ""            # else the context's
  manifest: ""             # your own RayService
  url: ""                  # the request to it; else /?val=10, to which it must answer 36
  method: ""
  headers: {}
  request_body: ""
  body: ""                 # the whole reply that is expected, or
  body_contains: ""        # a text within it; with neither, any 2xx reply is good
  workers: 12
  cpus: 4                  # of each worker, as Ray counts them
  cpu_request: "2"         # of each pod, as Kubernetes does
  memory_request: 4Gi
  node_selector: {}
  tolerations: []
  replicas: 6              # of each of the app's three deployments
  users: 60
  rate_per_user: 10
  locust_cpu_request: "1"  # of each of its pods
  request_timeout: 1s
  retries: 3
  skip: 5m
  max_unmeasured: ""       # else 1% of the window
  duration: 5h
  every: 60s
  head_every: 6            # if the cluster has GCS fault tolerance
  seed: 0                  # else one is taken from the run's id
  grace: ""                # else the pod's own
  min_healthy: 0
  recover_within: 5m
  min_availability: 0.9995
  min_throughput_share: 0.8
  max_outage_s: 10
under_test: [image, ray_version, ray_commit]

refuse:
  - params: [workers, cpus, cpu_request, memory_request, replicas, redis_image]
    if: ${{ manifest != "" }}
    because: the manifest decides that
  - params: [url, method, headers, request_body, body, body_contains]
    if: ${{ manifest == "" }}
    because: the built-in app has one request; give a manifest
  - params: [method, headers, request_body, body, body_contains]
    if: ${{ manifest != "" && url == "" }}
    because: it describes the request to a url, and there is none
  - params: [head_every]
    if: ${{ !cluster.fault_tolerance && head_every > 0 }}
    because: Serve ends with its head unless the manifest has gcsFaultToleranceOptions

x-request: &request
  url: '${{ url == "" ? "/?val=10" : url }}'
  method: ${{ method }}
  headers: ${{ headers }}
  request_body: '${{ request_body == "" ? nil : request_body }}'
  body: '${{ url == "" ? "36" : body == "" ? nil : body }}'
  contains: '${{ body_contains == "" ? nil : body_contains }}'

sizes:
  smoke:
    workers: 2
    cpu_request: 100m
    memory_request: 256Mi
    replicas: 2
    users: 3
    locust_cpu_request: 100m
    skip: 10s
    max_unmeasured: 20s
    duration: 2m
    head_every: 2
    min_availability: 0.95  # each kill takes half the cluster, on a machine that may have two cores
    min_throughput_share: 0.3
    max_outage_s: 30

cluster:
  kuberay:
    context: ${{ context }}
    namespace: ${{ namespace }}
    image: ${{ image }}
    ray_version: ${{ ray_version }}
    ray_commit: ${{ ray_commit }}
    install_operator: ${{ install_operator }}
    operator_image: ${{ operator_image }}
    node_selector: ${{ node_selector }}
    tolerations: ${{ tolerations }}
    manifest: ${{ manifest }}
    # A manifest decides the rest.
    workers: '${{ manifest == "" ? workers : nil }}'
    cpus: '${{ manifest == "" ? cpus : nil }}'
    requests: '${{ manifest == "" ? {cpu: cpu_request, memory: memory_request} : nil }}'
    fault_tolerance: '${{ manifest == "" ? true : nil }}'
    redis_image: '${{ manifest == "" ? redis_image : nil }}'

steps:
  - serve: '${{ manifest == "" ? {app: "graph", replicas: replicas} : "manifest" }}'
  - check: *request
  - warm_up: {<<: *request, requests: 200}
  - parallel:
      - id: traffic
        load:
          tool: locust
          on: pod
          image: ${{ locust_image }}
          pod: {requests: {cpu: "${{ locust_cpu_request }}", memory: 256Mi}}
          <<: *request
          users: ${{ users }}
          rate_per_user: ${{ rate_per_user }}
          request_timeout: ${{ request_timeout }}
          retries: ${{ retries }}
          until: kill_pods
          skip: ${{ skip }}
          max_unmeasured: ${{ max_unmeasured }}
      - kill_pods:
          every: ${{ every }}
          head_every: '${{ cluster.fault_tolerance ? head_every : 0 }}'
          duration: ${{ duration }}
          seed: ${{ seed }}
          grace: ${{ grace }}
          min_healthy: ${{ min_healthy }}
          recover_within: ${{ recover_within }}

gates:
  - traffic.availability > min_availability
  - traffic.throughput > users * rate_per_user * min_throughput_share
  - traffic.outage_s < max_outage_s
