"""Virtual servers: chosen tools of several servers behind one URL."""
