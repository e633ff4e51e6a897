"""Keeping the daemon's state on disk, and taking it up again at a start."""
