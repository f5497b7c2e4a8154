"""Training part models from labelled boxes, on any feature pyramid. No framework is needed."""
