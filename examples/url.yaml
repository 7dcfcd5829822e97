params:
  url: http://127.0.0.1:8000/
steps:
  - check: ${{ url }}
  - load:
      url: ${{ url }}
      rate: 200
      duration: 10s
gates:
  - load.availability > 0.999
  - load.latency_p99_ms < 250
