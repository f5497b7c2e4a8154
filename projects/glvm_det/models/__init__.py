"""Part models as the backbone, head and detector of MMDetection."""
