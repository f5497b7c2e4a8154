"""Feature pyramids, from HOG or from a frozen backbone."""
