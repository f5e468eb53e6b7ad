"""The pipeline's steps, one to a module."""
