applications:
  - name: app
    import_path: models:app
