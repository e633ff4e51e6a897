"""Reading the history: sums of charges, by period and by whatever else is asked.

`query` reads what was asked, `stored` has SQL add it up, and `rows` makes the answer. For a fleet,
`days` gives the totals that a host sends, and `team` adds up those of all hosts.
"""
