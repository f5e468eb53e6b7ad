"""Routes each call to an executor."""
