description: The service answers a steady trickle of requests.
params:
  url: http://127.0.0.1:8000/
steps:
  - load:
      url: ${{ url }}
      rate: 20
      duration: 1s
gates:
  - load.availability > 0.99
