"""The bus between services: Kafka, or queues inside one process."""
