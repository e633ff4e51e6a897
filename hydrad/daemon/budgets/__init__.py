"""The standing budgets, as the daemon keeps them."""
