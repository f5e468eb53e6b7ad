"""Publishing a call on the bus and waiting for its replies."""
