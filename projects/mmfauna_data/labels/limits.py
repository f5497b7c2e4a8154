"""Limits on label files, far above what users bring. Past them a file is refused at once."""

MAX_YAML_BYTES = 16 << 20
MAX_KEYPOINTS = 1000
MAX_NAME_LENGTH = 200
MAX_COORDINATE = 1e7
MAX_CLASSES = 10_000
