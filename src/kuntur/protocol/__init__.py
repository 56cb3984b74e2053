"""The versioned messages between the processes, and where they find each other."""
