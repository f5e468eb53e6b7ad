"""The benchmark. Run it with `make bench`."""
