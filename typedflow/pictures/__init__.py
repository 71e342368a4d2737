"""A stage's trace and the types on its edges, as text, DOT, Mermaid and SVG."""
