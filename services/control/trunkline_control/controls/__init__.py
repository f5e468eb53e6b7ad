"""Operations on a server besides editing it: disabling it, approving pinned tools, and `can-i`."""
