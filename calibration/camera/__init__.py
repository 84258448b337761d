"""Dark, flat and blackbody calibration of a prism camera."""
