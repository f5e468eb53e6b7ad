"""`trunkline up --demo`: an example server, and a first call to it."""
