"""DAG files."""
