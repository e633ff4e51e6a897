"""The tables of format 3, one to a module. A row's type changes only together with a migration.

Records are stored as the protocol has them, which is just as stable.
"""
