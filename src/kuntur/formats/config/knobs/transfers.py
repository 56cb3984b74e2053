"""Knobs of file transfer."""
