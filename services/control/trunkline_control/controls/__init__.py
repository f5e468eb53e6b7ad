"""What is done with a server's controls besides writing its spec: disabling it, approving tools, asking why."""
