"""Reading, writing and streaming users' files."""
