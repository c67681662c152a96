# Each daemon's metrics port. Prometheus follows changes to this file.
- targets:
    - 127.0.0.1:8002
