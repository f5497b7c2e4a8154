"""The generalised deformable part model: its types, scoring, files and pictures."""
