"""Scoring detections: VOC 2007 AP, its uncertainty, and the kinds of false positive."""
