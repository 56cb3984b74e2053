"""What a pool's processes and commands need of the machine that they run on. Start with `home`.

home                        the pool's folder: pid files, markers and sockets
spawning, daemon            starting a process of the pool, and what it does first
importing, reloading, tasks its imports, its live configuration and its background work
logs, log_settings          its own log
endpoints, remote           reaching a server: on its Unix socket, or with a token
http_connection             `http.client` on either; `shell_channel` is a shell's stream on that
network                     this machine's name and addresses
sandboxes, chirp_cookies    what the worker and the starter must do alike
libexec, systemd            installing the tools for jobs, and the units
minder                      the root process that starts a shared server's companion
"""
