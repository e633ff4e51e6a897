"""The open runs, and the sessions that are in them."""
