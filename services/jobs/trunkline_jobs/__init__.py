"""The executor for command and coded servers."""
