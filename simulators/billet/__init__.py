"""A moving billet under water mist, seen by a prism camera, with its truth."""
