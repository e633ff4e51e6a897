"""The hooks of agents: what each one shows, and when and how it is answered."""
