cluster:
  local: {nodes: 2, fault_tolerance: true}

steps:
  - serve: {app: hey, replicas: 2}
  - parallel:
      - id: traffic
        load: {url: /hey, rate: 5, request_timeout: 5s, retries: 3, until: chaos}
      - chaos:
          every: 10s
          one_at_a_time: true
          faults:
            - kill: replica
            - freeze: {target: controller, for: 5s}
            - drain: {target: node, notice: 5s}
            - kill: gcs

gates:
  - traffic.availability > 0.95
  - chaos.recovery_max_s < 60
