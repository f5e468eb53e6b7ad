"""Each module here is a section: it has `run(bench: Bench)`, and its docstring says what it measures."""
