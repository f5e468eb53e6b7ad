apiVersion: v2
name: trunkline
description: A self-hostable MCP gateway for platform teams. Kafka and PostgreSQL are yours to bring.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
