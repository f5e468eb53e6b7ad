"""OAuth clients: how they register, are found and authenticate."""
