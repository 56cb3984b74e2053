"""A faulty command line is refused with its cause, before any pool is started."""

import shlex

import pytest


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("condor_q -grid", "-grid is not supported"),
        ("condor_q --unmatch", "-unmatchable (given as --unmatch) is not supported"),
        ("condor_history -epochs", "-epochs is not supported"),
        ("condor_history -since 3 -forwards", "cannot be combined"),
        ("condor_status -schedd -avail", "-avail cannot be used with -schedd"),
        ("condor_rm -long 3", "-long is not supported"),
        ("condor_rm 3.", "lacks a job's number"),
        ("condor_rm -held -forcex 3", "cannot be used with -forcex"),
        ("condor_submit -remote x job.sub", "-remote x is not the pool in"),
        ("condor_q -nobacth", "unrecognized argument -nobacth; did you mean -nobatch?"),
        ("condor_q --", "unrecognized argument --"),
        ("condor_q -constraint", "-constraint requires another argument"),
        ("condor_q -af -long", "-af requires another argument"),
        ("condor_q -format %d", "-format requires another argument"),
        ("condor_q -json:x", "takes nothing after a colon"),
        ("condor_q -af:z A", "no modifier 'z'"),
        ("condor_q -long:csv", "-long:csv is not supported"),
        ("condor_q -af 'A +'", 'Parse error in output expression "A +"'),
        ("condor_history -constraint ''", "Parse error in constraint"),
        ("condor_q -format '%d %d' A", "one conversion"),
        ("condor_q -format %n A", "one conversion"),
        ("condor_q -format %99999999999s A", "past the limit"),
        ("condor_q -limit many", "needs a whole number"),
        ("condor_q -limit ''", "needs a whole number"),
        ("condor_q -run -held", "are incompatible"),
        ("condor_q -analyze:reverse", "-analyze:reverse is not supported"),
        ("condor_q -jobads:xml ads", "-jobads:xml is not supported"),
        ("condor_q -limit 0", "1 or more"),
        ("condor_q 1.2.3", "not a job id"),
        ("condor_rm ''", "not a job id"),
        ("condor_rm", "did not specify any jobs"),
        ("condor_rm -all 3", "can't mix -all"),
        ("condor_rm 3.0 -constraint true", "cannot be used with a job's full id"),
        ("condor_hold 3 -subcode x", "needs a whole number"),
        ("condor_qedit", "no jobs specified"),
        ("condor_qedit 3", "no attributes"),
        ("condor_qedit -jobids '' A 1", "names no job"),
        ("condor_qedit 3 A", "expression required after attribute A"),
        ("condor_qedit 3 Note 'two words'", "illegal value for : Note"),
        ("condor_tail", "Job ID not specified"),
        ("condor_tail ana", "Invalid Job ID: ana"),
        ("condor_tail -maxbytes -1 3", "maxbytes (-1) is not valid"),
        ("condor_userprio -setfactor ana 10", "the full name of the submittor"),
        ("condor_userprio -setprio ana@example.org high", "needs a number"),
        ("condor_userprio -activefrom 31 31 2026", "needs a date"),
        ("condor_reconfig -daemon credd", "-daemon must be one of"),
        ("condor_prio 3", "specify a new priority"),
        ("condor_version now", "unrecognized argument now"),
        ("condor_wait", "no log"),
        ("condor_wait log 1 2", "Extra argument: 2"),
        ("condor_wait -num 0 log", "greater than zero"),
        ("condor_wait -wait soon log", "number of seconds"),
        ("condor_wait .", "Couldn't open .: Is a directory"),
        ("condor_submit absent.sub", "ERROR: Failed to open command file (absent.sub)"),
        ("condor_submit -dry-run job.sub", "no other submit file"),
        ("condor_submit -dry-run job.sub ./job.sub", "no other submit file"),
    ],
)
def test_faulty_command_line_is_refused(no_pool, folder, line, message):
    result = no_pool.run(*shlex.split(line), check=False, input="")

    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
