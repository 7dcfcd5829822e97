head_node_type: {instance_type: g4dn.xlarge}
