"""The executor for remote servers."""
