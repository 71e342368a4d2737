"""Cases on disk: reading them as samples, converting and measuring them, and writing results beside them."""
