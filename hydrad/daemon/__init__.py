"""The daemon. `engine.py` is its core, and `daemon.py` puts the parts together around it."""
