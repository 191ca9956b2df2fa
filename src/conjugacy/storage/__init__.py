"""Results and unfinished work on disk.

`results.py` has the result tree, its files and its tables. `folder.py` guards an output folder, and
`work.py` keeps a run's finished tasks in it.
"""
