"""Continual-learning methods, one to a file. `base.Method` is the interface."""
