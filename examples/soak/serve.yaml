applications:
  - name: words
    route_prefix: /words
    import_path: words:app
