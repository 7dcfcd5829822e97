# With no proxy on the drained node, only its replica can lose a request.
proxy_location: HeadOnly
applications:
  - name: app
    import_path: slow:app
