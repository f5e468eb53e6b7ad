"""Who is calling: tokens, sign-in, revocation, and users' accounts at other services."""
