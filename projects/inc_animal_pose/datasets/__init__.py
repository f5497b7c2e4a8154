"""Labelled animals as the datasets that MMEngine loads."""
