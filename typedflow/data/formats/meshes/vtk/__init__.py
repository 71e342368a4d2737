"""The formats that VTK parses, with guards where its readers would guess or crash."""
