"""Accounts that users have connected at upstream services: what the proxy, auth and control services share."""
