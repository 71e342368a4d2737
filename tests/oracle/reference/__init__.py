"""What the manual promises, worked out in NumPy. Nothing here may import typedflow or torch."""
