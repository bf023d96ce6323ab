apiVersion: 1
providers:
  - name: distsearch
    type: file
    options:
      path: /etc/grafana/dashboards
