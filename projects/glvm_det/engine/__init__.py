"""Detector training under MMEngine's Runner."""
