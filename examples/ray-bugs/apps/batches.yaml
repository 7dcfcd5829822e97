applications:
  - name: app
    import_path: batches:app
