"""A call's life in an executor: its states, its replies, and their replay."""
