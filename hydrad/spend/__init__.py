"""Money: what a response costs, and the charges that record it. No I/O, and no clock."""
