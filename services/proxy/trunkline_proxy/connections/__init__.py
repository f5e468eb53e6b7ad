"""Calling an upstream with the token of a connected account."""
