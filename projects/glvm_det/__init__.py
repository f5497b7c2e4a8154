"""Part-based detectors that weigh counter-evidence: the MMDetection plugin."""
