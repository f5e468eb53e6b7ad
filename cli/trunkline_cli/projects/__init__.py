"""The project of a coded server or a process: starting one, and packing it."""
