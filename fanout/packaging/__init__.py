"""A stream's frames in the containers that HTTP players take."""
