# Remote servers only, behind a Gateway, on topics that others made, with one Kafka user and no autoscaling.
publicUrl: https://mcp.example.com
kafka:
  bootstrap: kafka.example.com:9093
  securityProtocol: SASL_SSL
  saslMechanism: PLAIN
  username: trunkline
  createTopics: false
secrets:
  kafkaPassword: {key: kafka-password}
defaults:
  autoscaling: {enabled: false}
services:
  jobs: {enabled: false}
  relay: {enabled: false}
httpRoute:
  enabled: true
  parentRefs:
    - {name: public, namespace: gateways}
