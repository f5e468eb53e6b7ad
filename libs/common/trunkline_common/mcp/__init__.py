"""The Model Context Protocol as a gateway needs it: messages that pass unchanged, and the endpoint contract."""
