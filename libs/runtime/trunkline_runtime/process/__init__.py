"""Starting, pooling and ending a server's processes."""
