applications:
  - name: shop
    import_path: app:app
    route_prefix: /price
