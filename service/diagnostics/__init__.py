"""`steelsight check`: tests each camera, model and signal that a plant file names."""
