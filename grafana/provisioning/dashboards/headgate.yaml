apiVersion: 1
providers:
  - name: headgate
    type: file
    options:
      # Mount grafana/dashboards here.
      path: /etc/grafana/dashboards
