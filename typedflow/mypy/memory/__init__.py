"""What is known of a variable, or of a stage from another module."""
