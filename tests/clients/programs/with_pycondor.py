"""Submits a DAG with retries and a sub-DAG, whose steps are all `step.sh`."""

from pycondor import Dagman, Job

FOLDERS = {name: name for name in ("submit", "log", "output", "error")}


def job(name, dag, **options):
    return Job(name, "step.sh", request_memory="32MB", getenv=True, dag=dag, **FOLDERS, **options)


dag = Dagman("outer", submit="submit")
first = job("first", dag, arguments="first")
middle = job("middle", dag, universe="vanilla", notification="never")
middle.add_arg("steady", name="steady")
middle.add_arg("shaky", name="shaky", retry=2)
inner = Dagman("inner", submit="submit", dag=dag)
job("last", inner, arguments="last")
middle.add_parent(first)
middle.add_child(inner)
dag.build_submit(fancyname=False, submit_options="-maxjobs 2")
