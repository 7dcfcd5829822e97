decls:
  # It ranges over maps, but sorts their keys before it writes them.
  encoding/json.Marshal: false
