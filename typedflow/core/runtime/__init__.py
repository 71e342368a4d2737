"""What happens during one call of a stage."""
