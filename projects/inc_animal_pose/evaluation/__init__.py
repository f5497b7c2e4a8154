"""Scores of a pose model, and summaries of a run."""
