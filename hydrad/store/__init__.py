"""What the daemon keeps on disk: a SQLite database, and the two logs that it exports."""
