cloud: {{env["ANYSCALE_CLOUD_NAME"]}}
head_node:
  instance_type: m5.large
  resources: {CPU: 0}
worker_nodes:
  - name: Special_Nodes
    instance_type: n2-standard-2
    min_nodes: 0
    max_nodes: 1
    resources: {special: 3}
    labels: {zone: b}
