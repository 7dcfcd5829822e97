cloud_id: {{env["ANYSCALE_CLOUD_ID"]}}
head_node_type:
  instance_type: m5.large
  resources: {object_store_memory: 80000000}
