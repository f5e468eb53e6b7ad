"""`/api/v1`. Every module here that has a `router` is part of it."""
