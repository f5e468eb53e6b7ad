"""A job's network: a namespace with no interface but loopback, whose connections the service relays or refuses."""
