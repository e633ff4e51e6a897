"""The requests that arrive on the socket, and their replies."""
