applications:
  - name: app
    import_path: build:app
    deployments:
      - name: Build
        num_replicas: 2
        ray_actor_options: {num_cpus: 0, runtime_env: {env_vars: {BUILD: bad}}}
