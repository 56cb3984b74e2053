"""Runs apps in a block of Parsl's, cancels it and one that never starts, and reports."""

import json
import shlex
import sysconfig

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def square(number):
    return number**2


@parsl.python_app
def add(inputs=()):
    return sum(inputs)


@parsl.bash_app
def read_job_ad(stdout):
    return 'grep "^RequestMemory" "$_CONDOR_JOB_AD"; echo "$GREETING"'


provider = CondorProvider(
    cores_per_slot=1,
    mem_per_slot=0.5,
    environment={"GREETING": "two words"},
    worker_init=f"export PATH={shlex.quote(sysconfig.get_path('scripts'))}:$PATH",
)
executor = HighThroughputExecutor(address="127.0.0.1", provider=provider, max_workers_per_node=1)
config = parsl.Config(
    executors=[executor],
    usage_tracking=0,
    strategy="none",
    strategy_period=0.1,
    initialize_logging=False,
)
with parsl.load(config) as kernel:
    total = add(inputs=[square(number) for number in range(20)]).result(timeout=120)
    read_job_ad(stdout=f"{kernel.run_dir}/app.out").result()
    provider.requirements = "false"
    provider.submit("true", 1)
    blocks = list(provider.resources)
    states = [status.state.name for status in provider.status(blocks)]
    cancelled = provider.cancel(blocks[1:])
    # Leaving cancels the other block.
report = {"total": total, "blocks": blocks, "states": states, "cancelled": cancelled}
print(json.dumps(report | {"last": [status.state.name for status in provider.status(blocks)]}))
