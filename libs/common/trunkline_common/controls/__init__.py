"""Enforcing a server's controls. The dispatcher judges calls; executors judge what only the server's answers show."""
