"""Packages: `.nupkg` archives of a Python project, and their place in the database."""
