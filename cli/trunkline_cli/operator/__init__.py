"""What an operator's commands do directly to the database and Kafka, even while no service runs."""
