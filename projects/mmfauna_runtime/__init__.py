"""What both plugins share: files, images, and running OpenMMLab on current PyTorch."""
