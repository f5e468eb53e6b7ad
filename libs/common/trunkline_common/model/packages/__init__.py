"""Packages: `.nupkg` archives of a Python project."""
