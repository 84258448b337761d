"""A tuyere camera with known truth: aperture, lance, coal plume and what goes wrong."""
