"""Jobs as pods. A pod runs `agent`, which dials a relay; over that link the service has the server's pipes."""
