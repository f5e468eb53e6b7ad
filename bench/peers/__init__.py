"""Other gateways, each fetched into an environment of its own and set up at its fastest."""
