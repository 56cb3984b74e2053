"""What the processes agree on: jobs, tickets and events, as data only."""
