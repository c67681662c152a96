apiVersion: 1
providers:
  - name: inferry
    type: file
    options: {path: /etc/grafana/dashboards}
