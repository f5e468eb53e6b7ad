# The least that installs: a Secret named trunkline, and a Kafka without authentication.
publicUrl: https://mcp.example.com
kafka:
  bootstrap: kafka.example.com:9092
