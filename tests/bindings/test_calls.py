"""Each call of the bindings, from both wheels, as a pool's owner and as another user."""

import signal


def test_submitted_jobs_run_and_are_found_in_the_log_and_the_history(client):
    counts, events, ended, newer = client.run("""
        commands = {"arguments": "$(Process) $(word)", "output": "out.$(Process)", "log": "log"}
        first = schedd.submit(job(), count=3)
        items = iter([{"word": "a b"}, {"word": "née"}])
        second = schedd.submit(job(**commands), count=2, itemdata=items)
        schedd.reschedule()
        until(lambda: not schedd.query())
        say([first.num_procs(), second.num_procs()])
        say([int(event.type) for event in htcondor.JobEventLog("log").events(0)].count(5))
        ours = f"ClusterId == {second.cluster()}"
        say(sorted([ad["ProcId"], ad["ExitCode"], len(ad)]
                   for ad in schedd.history(ours, ["ProcId", "ExitCode"])))
        say([len(schedd.history(ours, match=n)) for n in (3, 0)])
    """)

    assert (counts, events, newer) == ([3, 4], 4, [3, 4])
    assert ended == [[proc, 0, 2] for proc in range(4)]
    said = [(client.folder / f"out.{proc}").read_text() for proc in range(4)]
    assert said == ["0 a b\n", "1 a b\n", "2 née\n", "3 née\n"]
    assert (client.folder / "out.0").stat().st_uid == client.folder.stat().st_uid


def test_a_factory_keeps_to_its_limit_and_makes_every_job(client):
    queued, made = client.run("""
        for limit in ("max_materialize", "max_idle"):
            late = job(arguments="$(x)", output=limit + ".$(Process)", requirements="Go =?= true")
            late[limit] = "2"
            schedd.submit(late, itemdata=iter({"x": str(n * n)} for n in range(5)))
        until(lambda: len(schedd.query()) >= 4)
        say(len(schedd.query()))
        clusters = {ad["ClusterId"] for ad in schedd.query()}
        schedd.edit("true", "Go", "true")
        ours = " || ".join(f"ClusterId == {cluster}" for cluster in clusters)
        say(until(lambda: len(schedd.history(ours, ["ProcId"])) == 10))
    """)

    assert (queued, made) == (4, True)
    for limit in ("max_materialize", "max_idle"):
        said = [(client.folder / f"{limit}.{proc}").read_text() for proc in range(5)]
        assert said == [f"{n * n}\n" for n in range(5)]


def test_jobs_are_queried_and_edited(client):
    found, limited, total, counts, edited, errors = client.run("""
        cluster = schedd.submit(job(hold="true", **{"+Twice": "2 * ProcId"}), count=3).cluster()
        ads = schedd.query(f"ClusterId == {cluster} && Twice > 0", ["Twice"])
        say([[ad.eval("Twice"), "Cmd" in ad] for ad in ads], len(schedd.query(limit=2)))
        say(schedd.query(opts=htcondor.QueryOpt.SummaryOnly)[0]["Held"])
        say([
            schedd.edit("ProcId > 0", "Note", r'"a \\"b\\" é"'),
            schedd.edit([f"{cluster}.0"], "Note", classad.ExprTree("Twice + 7")),
        ])
        say([ad.eval("Note") for ad in schedd.query(projection=["Note"])])
        say([
            error_of(schedd.edit, "true", "Owner", '"somebody"'),
            error_of(schedd.edit, "true", "Note", "two words"),
            error_of(schedd.edit, [f"{cluster}.0", f"{cluster}.9"], "Note", "1"),
            error_of(schedd.edit, "false", "Note", "1"),
        ])
    """)

    assert (found, limited, total) == ([[2, False], [4, False]], 2, 3)
    assert (counts, edited) == ([2, 1], [7, 'a "b" é', 'a "b" é'])
    causes = ['immutable attribute "Owner"', "needs double quotes", "there is no job", "Unable to"]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True)), errors
    assert next(client.pool.api.query()).evaluate("Note") == 7


def test_every_action_does_its_deed_and_counts_as_htcondor_does(client):
    *results, reason = client.run("""
        sleep = job(executable="/bin/sleep", arguments="600", leave_in_queue="true")
        cluster = schedd.submit(sleep).cluster()

        def reaches(state):
            return until(lambda: schedd.query(f"ClusterId == {cluster} && {state}"))[0]

        def act(action, jobs=[f"{cluster}.0"], **options):
            totals = schedd.act(getattr(htcondor.JobAction, action), jobs, **options)
            kinds = "Success", "NotFound", "BadStatus", "AlreadyDone", "PermissionDenied", "Error"
            say(" ".join([action, *(kind for kind in kinds if totals[f"Total{kind}"])]))

        reaches("JobStatus == 2")
        act("Suspend"), reaches("JobStatus == 7"), act("Suspend")
        act("Continue"), reaches("JobStatus == 2")
        act("Vacate"), reaches("JobStatus == 2 && NumJobStarts == 2")
        act("VacateFast", "true"), reaches("JobStatus == 2 && NumJobStarts == 3")
        act("Release"), act("RemoveX")
        act("Hold", reason=("because", 7)), act("Hold")
        held = reaches("JobStatus == 5")
        act("Release", cluster), reaches("JobStatus == 2")
        act("Remove"), reaches("JobStatus == 3")
        act("RemoveX"), until(lambda: not schedd.query()), act("Remove")
        say([held["HoldReason"].split(" (")[0], held["HoldReasonCode"], held["HoldReasonSubCode"]])
    """)

    assert results == [
        *("Suspend Success", "Suspend BadStatus", "Continue Success"),
        *("Vacate Success", "VacateFast Success", "Release BadStatus", "RemoveX BadStatus"),
        *("Hold Success", "Hold AlreadyDone", "Release Success"),
        *("Remove Success", "RemoveX Success", "Remove NotFound"),
    ]
    assert reason == ["because", 1, 7]


def test_the_collector_lists_the_machines_and_locates_the_schedd(client):
    cores, none, kinds, queued, pings = client.run("""
        collector, daemon = htcondor.Collector(), htcondor.DaemonType.Schedd
        slots = collector.query(htcondor.AdType.Startd, "PartitionableSlot", ["TotalSlotCpus"])
        say([slot["TotalSlotCpus"] for slot in slots])
        say(collector.query(htcondor.AdType.Startd, "Cpus > 1000"))
        say([ad["MyType"] for ad in collector.query()])
        schedd.submit(job(hold="true"))
        (listed,) = collector.locateAll(daemon)
        places = listed, collector.locate(daemon), collector.locate(daemon, listed["Name"])
        say([len(htcondor.Schedd(place).query()) for place in places])
        say([htcondor.ping(listed, "WRITE")["AuthorizationSucceeded"] for _ in range(2)])
    """)

    assert (cores, none, queued, pings) == ([16], [], [1, 1, 1], [True, True])
    assert {"Machine", "Scheduler", "Collector", "Negotiator"} <= set(kinds)


def test_what_is_not_supported_is_refused_by_name_and_queues_nothing(client):
    errors = client.run("""
        say(error_of(schedd.submit, job(), spool=True), error_of(schedd.retrieve, "true"))
        say(error_of(schedd.submit, job(use_oauth_services="box")))
        say(error_of(schedd.submit, job(**{"+x509userproxy": '"/tmp/proxy"'})))
        say(error_of(schedd.submit, job(use_scitokens="true", scitokens_file="/tmp/token")))
        say(error_of(schedd.submit, job(universe="grid", grid_resource="batch slurm")))
        say(error_of(schedd.jobEpochHistory, "true", ["ProcId"]))
        say(error_of(htcondor.Credd().query_user_cred, htcondor.CredType.Kerberos) and "refused")
    """)
    errors += client.run(
        """
        say(error_of(schedd.submit, job()), error_of(schedd.query))
        say(error_of(schedd.act, htcondor.JobAction.Hold, "true") and "refused")
        """,
        env={"_CONDOR_SEC_DEFAULT_ENCRYPTION": "REQUIRED"},
    )

    names = [*["spooling"] * 2, *["credentials"] * 3, "grid universe", "EPOCH history", "refused"]
    names += ["required encryption", "required encryption", "refused"]  # two calls show no words
    assert all(name in str(error) for name, error in zip(names, errors, strict=True)), errors
    assert list(client.pool.api.query()) == []


def test_version_1_has_transactions_and_xquery(client_with):
    listed, ended = client_with("24.x").run(
        """
        with schedd.transaction() as transaction:
            first = job(hold="true").queue(transaction, 2)
            items = iter([{"x": "a"}, {"x": "b"}])
            job(hold="true", arguments="$(x)").queue_with_itemdata(transaction, 1, items)
            schedd.edit([f"{first}.1"], "Args", '"edited"')
        try:
            with schedd.transaction() as transaction:
                job().queue(transaction)
                schedd.edit([f"{first}.0"], "Args", '"undone"')
                raise KeyError
        except KeyError:
            say([ad.get("Args", "") for ad in schedd.xquery(projection=["Args"])])
        schedd.act(htcondor.JobAction.Remove, "true")
        until(lambda: not schedd.query())
        say(len(list(schedd.history(f"ClusterId >= {first}", ["ProcId"], match=10))))
        """,
        version=1,
    )

    assert (listed, ended) == (["", "edited", "a", "b"], 4)


def test_a_client_that_dies_halfway_queues_nothing(client_with):
    client = client_with("24.x")
    script = """
        import os
        with schedd.transaction() as transaction:
            say(job(log="log").queue(transaction, 500))
            os.kill(os.getpid(), %d)
    """
    (lost,) = client.run(script % signal.SIGKILL, version=1, check=False)
    (kept,) = client.run('say(schedd.submit(job(hold="true")).cluster())')

    assert [ad["ClusterId"] for ad in client.pool.api.query()] == [kept]
    assert list(client.pool.api.history(lost)) == []
    assert not (client.folder / "log").exists() or not (client.folder / "log").read_text()
