"""The kinds of resource, each declared with `@kind` and listed in `model/__init__.py`."""
