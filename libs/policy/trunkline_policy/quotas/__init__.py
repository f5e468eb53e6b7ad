"""How the `quota` step counts calls."""
