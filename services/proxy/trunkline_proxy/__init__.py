"""The executor for remote, platform and virtual servers."""
