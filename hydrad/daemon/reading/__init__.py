"""Input from the machine: the agents' files, and their processes."""
