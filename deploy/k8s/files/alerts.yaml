groups:
  - name: trunkline
    rules:
      - alert: TrunklineServiceDown
        expr: max by (namespace, service) (up{SCOPE}) == 0 or ABSENT
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} answers."
      - alert: TrunklineKafkaUnreachable
        expr: max by (namespace, service) (trunkline_bus_connected{SCOPE}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} reaches Kafka. Run trunkline doctor."
      - alert: TrunklineDatabaseUnreachable
        expr: max by (namespace, service) (trunkline_catalog_age_seconds{SCOPE}) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} does not reach PostgreSQL. Calls stop after TRUNKLINE_CATALOG_MAX_AGE."
      - alert: TrunklineCallsFailing
        expr: >-
          sum by (namespace) (rate(trunkline_gateway_requests_total{SCOPE,status=~'5..'}[5m]))
          / sum by (namespace) (rate(trunkline_gateway_requests_total{SCOPE}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of MCP requests fail."
      - alert: TrunklineOverloaded
        expr: sum by (namespace) (rate(trunkline_gateway_requests_total{SCOPE,reason=~'overloaded|start_timeout'}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls are refused for lack of room. Add replicas.
      - alert: TrunklineRecordsDropped
        expr: sum by (namespace, cause) (increase(trunkline_bus_dropped_total{SCOPE}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Kafka records keep being dropped: {{ $labels.cause }}."
      - alert: TrunklineAuditEventsLost
        expr: sum by (namespace) (increase(trunkline_audit_dropped_total{SCOPE}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Audit events were lost while Kafka did not take them.
