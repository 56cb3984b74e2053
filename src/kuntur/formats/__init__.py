"""HTCondor's files: macros, configuration, submit descriptions and the event log."""
