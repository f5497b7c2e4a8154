"""Pipeline transforms. The warp itself, in `spline` and `limbs`, needs no torch or MMEngine."""
