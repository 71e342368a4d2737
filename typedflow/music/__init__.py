"""Melodies from MIDI files."""
