"""Starts real Kafka, PostgreSQL and Trunkline processes on loopback, for the tests and the benchmark."""
