"""The OAuth server: sign-in, grants and signing keys."""
