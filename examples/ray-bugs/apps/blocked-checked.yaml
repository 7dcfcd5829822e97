applications:
  - name: app
    import_path: blocked:checked
