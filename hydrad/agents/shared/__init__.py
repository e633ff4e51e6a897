"""Code that several agents' packages have in common. Nothing outside `agents/` needs it."""
