"""The server's decisions. Nothing here touches a clock, socket, file or database."""
