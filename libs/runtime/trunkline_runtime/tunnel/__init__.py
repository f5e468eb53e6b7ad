"""An `Endpoint` carried over a WebSocket that its own side dialled."""
