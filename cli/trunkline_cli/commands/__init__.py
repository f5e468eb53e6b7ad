"""The commands that `main.py` lists. They import heavy modules inside the function, so that the others start fast."""
