"""A user's own data, along one path.

1. `readers` turn any format into one `Table` of text, and `joins` adds more columns.
2. `files` finds each row's image.
3. `fields` says which columns are in use, `rows` chooses the rows, and `examples` types them.
4. `images` decodes the pixels.
5. `units` says which examples are not independent, and `partition` splits by those units.

`load.load_own` takes these steps.
"""
