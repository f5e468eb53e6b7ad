"""Server-rendered pages: the layouts, stylesheet and form protection that sign-in and the console share."""
