"""Tables from files and DataFrames, and the numbers and names in them.

`sources.read_table` tells the format, and has `text.py`, `workbooks.py` or `frames.py` make a
`Table`. The first two find their header with `records.py`. `cells.py` then parses a column, and
`totals.py` refuses rows that only summarise the others.
"""
