"""`condor_submit_dag`: write FILE.condor.sub, and queue the job that runs the DAG."""

import os
from pathlib import Path

from kuntur.cli.condor.dag_flags import FLAGS, options_from, parse_in_any_case
from kuntur.cli.condor.flags import Flag, Syntax
from kuntur.cli.condor.launch import Failure, warn
from kuntur.client.locating import locate
from kuntur.client.workflows import FilesExist, Prepared, prepare_dag, refuse_if_queued, submit_dag
from kuntur.errors import SubmitError
from kuntur.formats.config import load_config
from kuntur.formats.dag import DagOptions
from kuntur.formats.words import count

SYNTAX = Syntax(
    "condor_submit_dag",
    "DAG_FILE...",
    "Run a workflow. After a failure, the same command goes on with the nodes that are not done.",
    (
        Flag("no_submit", 4, "", "only write FILE.condor.sub, for condor_submit"),
        Flag("append", 1, "LINE", "add a line to FILE.condor.sub"),
        *FLAGS,
        Flag("insert_sub_file", 3, "FILE", "add this file's lines to FILE.condor.sub"),
        Flag("do_recurse", 3, "", "write the submit files of sub-DAGs now"),
        Flag("no_recurse", 4, "", "write each when its node starts (the default)"),
    ),
    "remote schedd-daemon-ad-file schedd-address-file valgrind dumprescue",
    ("diamond.dag", "-maxjobs 50 -batch-name sweep sweep.dag", "-force diamond.dag"),
)
_RULE = "-" * 71
_HOW_TO_GO_ON = """
Some file(s) needed by condor_dagman already exist. Either:
- Rename them
- Use the "-f" option to force them to be overwritten
\tor
- Use the "-update_submit" option to update the submit file and continue."""


def main(words: list[str]) -> int:
    arguments = parse_in_any_case(SYNTAX, words)
    options = options_from(SYNTAX, arguments)
    print()
    try:
        if "no_submit" in arguments:
            if os.path.exists(options.journal_path):  # which -force would take from its runner
                from kuntur.client.pool import connect

                refuse_if_queued(connect(), options, Path.cwd())
            config = load_config(locate().home.path)
            prepared = prepare_dag(options, config, cwd=Path.cwd(), environ=os.environ)
            warnings = prepared.warnings
            outcome = (
                "-no_submit given, not submitting DAG to HTCondor. You can do this with:\n"
                f'"condor_submit {options.beside(".condor.sub")}"'
            )
        else:
            from kuntur.client.pool import connect

            prepared, submission = submit_dag(connect(), options)
            warnings = prepared.warnings + submission.warnings
            (cluster,) = submission.clusters
            outcome = f"Submitting job(s).\n1 job(s) submitted to cluster {cluster}."
    except FilesExist as error:
        lines = [f'ERROR: "{file}" already exists.' for file in error.files]
        raise Failure("\n".join([*lines, _HOW_TO_GO_ON])) from None
    except SubmitError as error:
        error.remedy = f"The DAG was not submitted. {error.remedy or ''}".rstrip()
        raise Failure(f"ERROR: {error}") from None
    _report(options, prepared, outcome)
    warn(warnings)
    return 0


def _report(options: DagOptions, prepared: Prepared, outcome: str) -> None:
    if options.verbose:
        nodes = prepared.dag.nodes
        print(
            f"Read {count(len(nodes), 'node')}, {sum(node.done for node in nodes):,} marked DONE."
        )
    if prepared.rescue_number and not options.rescue_from:
        print(f"Running rescue DAG {prepared.rescue_number}")
    print(_RULE)
    for label, file in (
        ("File for submitting this DAG to HTCondor", options.beside(".condor.sub")),
        ("Log of DAGMan debugging messages", options.debug_log),
        ("Log of HTCondor library output", options.beside(".lib.out")),
        ("Log of HTCondor library error messages", options.beside(".lib.err")),
        ("Log of the life of condor_dagman itself", options.beside(".dagman.log")),
    ):
        print(f"{label:<51}: {file}")
    print(f"\n{outcome}\n{_RULE}")
