groups:
  - name: trunkline
    rules:
      - alert: TrunklineServiceDown
        expr: max by (service) (up{SCOPE}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} answers."
      - alert: TrunklineDependencyDown
        expr: sum by (reason) (rate(trunkline_gateway_requests_total{SCOPE,reason=~'bus_unavailable|store_unavailable'}[2m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Calls are refused with {{ $labels.reason }}. Run trunkline doctor."
      - alert: TrunklineCallsFailing
        expr: >-
          sum(rate(trunkline_gateway_requests_total{SCOPE,status=~'5..'}[5m]))
          / sum(rate(trunkline_gateway_requests_total{SCOPE}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of MCP requests fail."
      - alert: TrunklineOverloaded
        expr: sum(rate(trunkline_gateway_requests_total{SCOPE,reason=~'overloaded|start_timeout'}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls are refused for lack of room. Add replicas.
      - alert: TrunklineReplicaStale
        expr: trunkline_catalog_revision{SCOPE} < scalar(max(trunkline_catalog_revision{SCOPE} offset 1m))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} does not see changes. Check its connection to PostgreSQL."
      - alert: TrunklineRecordsDropped
        expr: sum by (cause) (increase(trunkline_bus_dropped_total{SCOPE}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Kafka records keep being dropped: {{ $labels.cause }}."
      - alert: TrunklineAuditEventsLost
        expr: sum(increase(trunkline_audit_dropped_total{SCOPE}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Audit events were lost while Kafka did not take them.
