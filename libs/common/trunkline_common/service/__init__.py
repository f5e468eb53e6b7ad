"""What a service is given, and the host that runs it."""
