"""Tables from files and DataFrames, and the numbers and names in them."""
