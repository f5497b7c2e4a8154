"""One module per command, each with `add_arguments(parser)` and `run(args)`.

A module's docstring is its help. Heavy imports belong inside `run`, so that `--help` is instant.
"""
