"""Each module here has `register(app)`. It imports heavy things inside its commands, so that the others start fast."""
