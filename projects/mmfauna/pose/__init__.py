"""The commands that make, score and export a pose model."""
