"""The handlers of the paths that `service.py` lists."""
