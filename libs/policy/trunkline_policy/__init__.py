"""Every decision about a call. `pipeline.py` lists the steps in order."""
