from kuntur.host.daemon import run_daemon
from kuntur.starter.service import serve

run_daemon("starter", serve)
