"""Jobs that are made late, from a digest, are those that the client would have made itself."""

from pathlib import Path

import pytest
from support.bindings import WHEELS, Client
from support.pools import until

DESCRIPTIONS = {
    "count": "arguments = $(Process) $(Step) $(Cluster)x\noutput = out.$(Process)\nqueue 3",
    "items": "arguments = $(a)-$(b) $(Row)\nqueue 2 a, b from (\n1 x y\n2 é\n)",
    "slice": "arguments = $(Item) $(Row)\nqueue in [1::2] (a b c d)",
    "files": "input = $(f)\noutput = $Fn(f).o\ntransfer_input_files = $(f)\nqueue f matching *.in",
    "quoted": """arguments = "'a b' ""$(Item)"" $(DOLLAR)x"\nqueue in (p, q)""",
    "environment": 'environment = "A=$(Process) B=b"\ngetenv = HOME\nqueue 2',
    "requests": "request_memory = $(m)\nrequest_cpus = $INT(c)\nc = $(Step) + 1\n"
    "queue 2 m in (1G 50)",
    "own": '+Tag = "t$(Process)"\nMY.Size = $(Process) * 2\npriority = $(Process)\nqueue 3',
    "folders": "initialdir = $(d)\nlog = $(d).log\nerror = err\nqueue d in (one two)",
    "choice": "names = x,y,z\narguments = $CHOICE(Process, names)\nbatch_name = b\nqueue 3",
    "transfer": "should_transfer_files = YES\ntransfer_output_files = o$(Process)\n"
    'transfer_output_remaps = "o$(Process) = one/o$(Process)"\nmax_retries = 2\nqueue 2',
    "held": "hold = true\nqueue 2",
    "some held": "hold = $(Item)\nqueue in (false true false)",
    "lines": "text @=end\n$(Process)\n@end\narguments = $(text)\nqueue 2",
}
# These tell the two submits apart, or are those of the first job in HTCondor too.
UNLIKE = ("cluster", "globaljobid", "qdate", "entered", "jobmaterialize", "servertime", "totalsub")
OF_THE_FIRST = ("diskusage", "transferinputsizemb", "requirements")


def essence(ad):
    cluster = f"{ad['ClusterId']}x"
    return {
        name.lower(): str(value).replace(cluster, "")
        for name, value in ad.items()
        if not name.lower().startswith(UNLIKE + OF_THE_FIRST)
    }


@pytest.mark.parametrize("wheel", WHEELS)
def test_a_digest_makes_the_jobs_of_a_plain_submit(personal, wheel):
    for name in ("a.in", "b c.in"):
        Path(name).write_text(name)
    for name in ("one", "two"):
        Path(name).mkdir()

    pairs = Client(personal, wheel).run(f"""
        for text in {list(DESCRIPTIONS.values())!r}:
            text = "executable = /bin/echo\\nrequirements = false\\n" + text + "\\n"
            both = [schedd.submit(htcondor.Submit(top + text)) for top in ("", "max_idle = 9\\n")]
            say([[each.cluster(), each.num_procs()] for each in both])
    """)

    for name, ((plain, size), (late, _)) in zip(DESCRIPTIONS, pairs, strict=True):
        until(lambda: len(list(personal.api.query(late))) == size, name)  # noqa: B023
        ads = [list(map(essence, personal.api.query(cluster))) for cluster in (plain, late)]
        unlike = [set(one.items()) ^ set(other.items()) for one, other in zip(*ads, strict=True)]
        assert size > 1 and not any(unlike), (name, unlike)
