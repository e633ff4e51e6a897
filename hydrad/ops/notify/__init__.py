"""`hydrad notify`: telling a person who is not looking.

`needs` says what there is to tell, `timing` when, and `words` how. Those do no I/O and read no
clock. `events` listens to the daemon, `services` sends a message, and `notifier` joins them all.
"""
