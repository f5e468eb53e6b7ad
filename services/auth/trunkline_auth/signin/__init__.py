"""How a person signs in: with a password, or through an identity provider."""
