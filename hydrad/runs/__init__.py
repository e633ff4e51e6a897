"""Runs: their phases, who is in them, and what their hooks cost. No I/O, and no clock."""
