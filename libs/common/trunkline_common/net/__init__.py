"""HTTP: the listening ports, and outbound clients under the egress rule."""
