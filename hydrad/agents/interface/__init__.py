"""What an agent's package implements. `agent.py` lists the parts, and each has a module here."""
