"""Images with labelled boxes: plain readers, and MMDetection datasets over them."""
