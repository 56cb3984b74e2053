from kuntur.host.importing import lean_imports

with lean_imports():
    from kuntur.host.daemon import run_daemon
    from kuntur.server.service import serve

run_daemon("server", serve)
