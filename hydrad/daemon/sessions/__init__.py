"""The sessions that the daemon follows, and their charges."""
