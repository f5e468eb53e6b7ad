"""The manifest: an organization declared in one YAML file."""
