apiVersion: 1
providers:
  - name: agent-context
    folder: Agent Context Server
    type: file
    options: { path: /etc/grafana/dashboards }
