"""MMFauna: animal poses and detectors from a folder of labelled frames."""
