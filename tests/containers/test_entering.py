from support.containers import MARKER


def test_a_shell_is_inside_the_jobs_container(either, image):
    job = either.submit(
        f"{image}\nexecutable = /bin/sleep\ntransfer_executable = false\narguments = 600\n"
        "should_transfer_files = YES\nenvironment = COLOUR=teal\nqueue"
    )
    either.wait_until_running(job)
    look = "cat /etc/marker; echo $COLOUR; ls .job.ad; cat /proc/$_CONDOR_JOB_PIDS/comm; exit 3"
    seen = either.run("kuntur", "shell", job, look, check=False)
    assert (seen.returncode, seen.stdout) == (3, f"{MARKER}\nteal\n.job.ad\nsleep\n"), seen.stderr
