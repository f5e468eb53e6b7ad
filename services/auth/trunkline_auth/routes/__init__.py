"""The service's paths. Each module here has `routes(auth)`, and is found by being here."""
