"""The history of spend: recording charges, filling in those of old files, and reporting."""
