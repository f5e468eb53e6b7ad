"""The two ends of a call: the switchboard that places it and the executor that runs it."""
