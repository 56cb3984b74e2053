"""The server process: storage, the HTTP API and worker links around `scheduler`."""
