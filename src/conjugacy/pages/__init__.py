"""What every report is made of: blocks, panels and one style. There are no statistics here.

A job lists `blocks`, which `page` renders through `templates/`, and `delivery` saves.
A figure is made of `panels`, drawn by `drawing` in a `grid` and one `style`. `pictures` cuts it up
so that it reflows. The other files are sections that several pages share.
"""
