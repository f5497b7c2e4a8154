"""Files, images, video, boxes and labels. Nothing here loads torch."""
