"""Models' prices and windows: the user's own, and those that genai-prices knows.

`book` gives the price of a product. It asks `own` for the user's entries, `lookup` for the price
list, and `guess` if neither has the model. `names` and `providers` turn a client's spelling into
the list's. `catalogue` makes the list from genai-prices, and `cache` keeps it on disk.
"""
