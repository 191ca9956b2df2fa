"""The `conjugacy` command.

`main.py` parses the arguments and runs one command, each of which has a file of its name.
`flags.py` and `model_flags.py` have the flags that they share, and `terminal.py` prints.
A command's module imports nothing heavy until it runs, so that `--help` answers at once.
"""
