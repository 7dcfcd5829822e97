applications:
  - name: app
    import_path: pipeline:app
