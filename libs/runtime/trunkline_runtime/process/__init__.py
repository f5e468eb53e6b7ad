"""Starting and ending a server's processes."""
