"""The exemplar memory: crops of animals, and which of them to keep."""
