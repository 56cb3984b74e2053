from kuntur.host.importing import uncollected

with uncollected():
    from kuntur.host.daemon import run_daemon
    from kuntur.worker.service import serve

run_daemon("worker", serve)
