"""What both plugins need of PyTorch and OpenMMLab."""
