"""DAG files, read without a pool."""

import json
import random
import subprocess
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
from support.real_tools import real_tool

from kuntur.errors import SubmitError
from kuntur.formats.config import load_config
from kuntur.formats.dag import DagOptions, NodeKind, read_dag
from kuntur.formats.dag.jobs import NodeReader
from kuntur.formats.dag.model import Abort, DotFile, Script, StatusFile, Variable

CORPUS = sorted((Path(__file__).parents[3] / "shared/corpus/dag").glob("*.dag"))


@pytest.fixture
def read(tmp_path):
    def read(text, files=None, names=("my.dag",), **options):
        for name, content in {names[0]: text, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dag(DagOptions(names, **options), cwd=tmp_path)

    return read


def edges(dag):
    names = [node.name for node in dag.nodes]
    links = dag.dependencies
    return {f"{names[p]}>{names[c]}" for link in links for p in link.parents for c in link.children}


def test_every_statement_is_read_in_any_order_and_letter_case(read, tmp_path):
    dag = read(
        """Parent A child B \\
            # a comment inside a continued line
            C
        script defer 3 10 debug a.out stderr pre A "my pre.sh" $JOB 'x y'
        SCRIPT POST all_nodes post.sh $RETURN
        Script Hold B hold.sh
        retry ALL_NODES 2
        RETRY B 5 unless-exit -9
        abort-dag-on C 7 return 1
        pre_skip A 4
        priority C -3
        category B slow
        maxjobs slow 2
        done C
        save_point_file B
        // another comment
        job A "a b.sub" noop dir "some where"
        NODE B b.sub
        subdag external C c.dag DIR c
        final Z z.sub
        service S s.sub
        dot my.dot update dont-overwrite include head.dot
        node_status_file status 5 always-update
        jobstate_log states
        config my.config
        set_job_attr Team= "red"
        env get A, B C
        env set |X=1;2|Y=two words"""
    )
    a, b, c, z, s = dag.nodes
    assert edges(dag) == {"A>B", "A>C"}
    assert (a.file, a.directory, a.noop, a.pre_skip) == ("a b.sub", "some where", True, 4)
    command = ("my pre.sh", "$JOB", "'x", "y'")
    assert a.pre == Script(command, "my.dag:4", 3, 10, "a.out", "STDERR")
    assert [node.retries for node in dag.nodes] == [2, 5, 2, 0, 0]
    assert [bool(node.post) for node in dag.nodes] == [True, True, True, False, False]
    assert (b.unless_exit, b.category, b.hold.command) == (-9, "slow", ("hold.sh",))
    assert b.save_file == "save_files/B-my.dag.save"
    assert (c.kind, c.abort, c.priority, c.done) == (NodeKind.SUBDAG, Abort(7, 1), -3, True)
    assert (dag.final, s.kind, dag.category_limits) == (z, NodeKind.SERVICE, {"slow": 2})
    assert dag.dot_file == DotFile("my.dot", True, False, "head.dot")
    assert (dag.status_file, dag.jobstate_log) == (StatusFile("status", 5, True), "states")
    assert (dag.config_file, dag.job_attributes) == (f"{tmp_path}/my.config", [("Team", '"red"')])
    assert (dag.env_get, dag.env_set) == (["A", "B", "C"], {"X": "1;2", "Y": "two words"})
    assert dag.warnings == []


def test_the_last_vars_win_and_escapes_are_undone(read):
    dag = read(
        'JOB A a\nJOB B a\nVARS A x="own"\nVARS ALL_NODES X = "all" empty=""\n'
        r'VARS B APPEND x="\"q\" \\ it' + '\'s" +Team="\\"red\\"" bare=5'
    )
    assert dag.nodes[0].variables == (Variable("X", "all", None), Variable("empty", "", None))
    values = {each.name: each.value for each in dag.nodes[1].variables if each.append}
    assert values == {"x": '"q" \\ it\'s', "My.Team": '"red"', "bare": "5"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_windows_saves_them(read, encoding):
    text = 'JOB año "mi año.sub"\r\nJOB\tb {\r\nexecutable = x\r\n}\r\nPARENT año \\\r\nCHILD b'
    dag = read(text.encode(encoding))
    assert (edges(dag), dag.nodes[0].file) == ({"año>b"}, "mi año.sub")
    assert dag.nodes[1].inline.text == "executable = x"


def test_splices_have_their_own_names_folders_and_categories(read):
    files = {
        "part/outer.dag": "JOB X x DIR deep\nSPLICE I inner.dag DIR in\nPARENT X CHILD I\n"
        "CATEGORY X own\nMAXJOBS own 5\nMAXJOBS +all 1\nDOT x.dot\nSERVICE W w",
        "part/in/inner.dag": "INCLUDE more.dag\nJOB Q q DIR /abs\nCATEGORY ALL_NODES +all",
        "part/in/more.dag": "JOB P p",
    }
    dag = read(
        "JOB A a\nSPLICE S outer.dag DIR part\nSPLICE T outer.dag DIR part\nJOB Z z\n"
        "PARENT A CHILD S\nPARENT S CHILD T\nPARENT T CHILD Z\n"
        "MAXJOBS S+own 10\nMAXJOBS +all 2\nRETRY ALL_NODES 1",
        files,
    )
    inside = {f"{s}+X>{s}+I+{node}" for s in "ST" for node in "PQ"}
    assert edges(dag) == inside | {"A>S+X", "S+I+P>T+X", "S+I+Q>T+X", "T+I+P>Z", "T+I+Q>Z"}
    assert [(node.directory, node.category) for node in dag.nodes[1:4]] == [
        ("part/deep", "S+own"),
        ("part/in", "+all"),
        ("/abs", "+all"),
    ]
    assert dag.category_limits == {"S+own": 10, "T+own": 5, "+all": 2}
    assert [node.name for node in dag.nodes if node.retries] == ["A", "Z"]
    assert dag.warnings == ["part/outer.dag:7: DOT has no effect in a splice."]


def test_pins_connect_splices(read):
    pins = "JOB a x\nJOB b x\nPIN_IN a 1\nPIN_IN b 2\nPIN_OUT a 2\nPIN_OUT b 1"
    dag = read("SPLICE L p.dag\nSPLICE R p.dag\nCONNECT L R", {"p.dag": pins})
    assert edges(dag) == {"L+b>R+a", "L+a>R+b"}


def test_several_files_keep_their_names_apart(read):
    dag = read("JOB A a", {"y/2.dag": "JOB A a DIR d"}, ("x/1.dag", "y/2.dag"), use_dag_dir=True)
    assert [(node.name, node.directory) for node in dag.nodes] == [("0.A", "x"), ("1.A", "y/d")]


@pytest.mark.parametrize(
    ("lines", "place", "message"),
    [
        ("PARENT alpha CHILD Beta", 3, "unknown node Beta\nDid you mean beta?"),
        ("RETRY gamma 1", 3, "Declare it with a line `JOB gamma"),
        ("PARENT alpha CHILD alpha", 3, "cycle: alpha -> alpha"),
        ("PARENT beta CHILD alpha\nPARENT alpha CHILD beta", 4, "cycle: beta -> alpha -> beta"),
        ("PARENT alpha beta", 3, "lacks the word CHILD"),
        ("PARENT CHILD beta", 3, "lacks a parent"),
        ("JOB alpha b", 3, "taken already, at my.dag:1"),
        ("JOB child b", 3, "reserved word"),
        ("JOB a+b b", 3, "holds a `+`"),
        ("JOB c", 3, "JOB lacks a file"),
        ('JOB c "c.sub', 3, "is not closed"),
        ("JOB c c.sub # note", 3, "A comment needs a line of its own"),
        ("JOB c {\nexecutable = x", 3, "never closed"),
        ("JOB c { executable = x }", 3, "starts on the line after"),
        ("SUBDAG c c.dag", 3, "needs EXTERNAL"),
        ("RETRI alpha 2", 3, "Did you mean RETRY?"),
        ("executable = x", 3, "looks like a submit description"),
        ("RETRY alpha -1", 3, "at least 0"),
        ("RETRY alpha " + "9" * 5000, 3, "whole number"),
        ("ABORT-DAG-ON alpha 1 RETURN 256", 3, "at most 255"),
        ("PRE_SKIP alpha 0", 3, "at least 1"),
        ("SCRIPT PRE alpha", 3, "lacks a program"),
        ('VARS alpha x="open', 3, "cannot read a variable"),
        ('VARS alpha queue_x="1"', 3, "begins with `queue`"),
        ("FINAL z z\nFINAL y y", 4, "FINAL node already: z"),
        ("FINAL z z\nPARENT alpha CHILD z", 4, "can have no parent or child"),
        ("FINAL z z\nRETRY z 1", 4, "does not apply to the FINAL node"),
        ("CONFIG a\nCONFIG b", 4, "Conflicting DAGMan config files"),
        ("SET_JOB_ATTR Team = red team", 3, "not an expression"),
        ("ENV SET lonely", 3, "sets no variable"),
        ("INCLUDE absent.dag", 3, "no such file"),
        ("SPLICE s my.dag", 3, "loop: my.dag -> my.dag"),
        ("SPLICE s my.dag DIR .", 3, "loop"),
        ("REJECT", 3, "REJECT forbids"),
        ("PROVISIONER p p.sub", 3, "PROVISIONER is not supported"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_reported_with_its_file_and_line(read, lines, place, message):
    with pytest.raises(SubmitError) as refusal:
        read(f"JOB alpha a\nJOB beta b\n{lines}\n")
    assert refusal.value.where == f"my.dag:{place}"
    assert message in str(refusal.value)


def test_exactly_the_graphs_with_a_cycle_are_refused_and_the_path_is_real(read):
    chance, verdicts = random.Random(1), set()
    for _ in range(100):
        links = [[chance.sample("abcdefghi", chance.randint(1, 2)) for _ in "pc"] for _ in range(4)]
        pairs = {(p, c) for parents, children in links for p in parents for c in children}
        lines = [f"JOB {name} x" for name in "abcdefghi"]
        lines += [f"PARENT {' '.join(p)} CHILD {' '.join(c)}" for p, c in links]
        try:
            read("\n".join(lines))
            path = []
        except SubmitError as fault:
            path = fault.cause.partition(": ")[2].split(" -> ")
        try:
            TopologicalSorter({c: {p for p, to in pairs if to == c} for _, c in pairs}).prepare()
        except CycleError:
            assert path[0] == path[-1]
            assert set(zip(path, path[1:], strict=False)) <= pairs  # noqa: RUF007
        else:
            assert not path
        verdicts.add(bool(path))
    assert verdicts == {True, False}


def test_depth_and_width_cost_no_more_than_their_text(read):
    files = {f"{n}.dag": f"SPLICE s {n + 1}.dag" for n in range(1100)} | {"1100.dag": "JOB A a"}
    assert read("INCLUDE 0.dag", files).nodes[0].name == "s+" * 1100 + "A"
    wide = "".join(f"JOB n{n} a\n" for n in range(2000))
    (link,) = read("SPLICE L w\nSPLICE R w\nPARENT L CHILD R", {"w": wide}).dependencies
    assert (len(link.parents), len(link.children)) == (2000, 2000)
    doubling = {
        f"{n}.dag": f"SPLICE a {n + 1}.dag\nSPLICE b {n + 1}.dag" for n in range(1060, 1100)
    }
    with pytest.raises(SubmitError, match="passes 10,000,000 statements"):
        read("INCLUDE 1060.dag", doubling)


def test_a_node_is_read_from_its_folder_with_its_vars(read, tmp_path):
    files = {
        "d/run.sh": "#!/bin/sh",
        "d/n.sub": 'a=1\nb=1\nexecutable=run.sh\n+X="$(a)$(b)"\nqueue',
    }
    dag = read(
        'JOB A n.sub DIR d\nVARS A a="$(JOB)" unused="1"\nVARS A APPEND b="$(JOB)$(RETRY)"\n'
        'JOB B shared\nVARS B size="200"\nJOB C shared\nVARS C size="lots of"\n'
        "SUBMIT-DESCRIPTION shared @=end\n# note\nexecutable = /bin/true\n"
        "request_memory = $(size)\n@end\n"
        "JOB D {\nexecutable = run.sh\nqueue 3\n} DIR d",
        files,
    )
    config = load_config(tmp_path / "home", environ={})

    def jobs(node, **options):
        reader = NodeReader(config, cwd=tmp_path, environ={}, **options)
        description = reader.read(dag.nodes[node], macros={"RETRY": 2})
        made = [job for plan in description.clusters(lambda: 1) for job in plan.procs]
        assert description.warnings == []
        return made

    assert [(job["Cmd"], job["X"]) for job in jobs(0)] == [(f"{tmp_path}/d/run.sh", "1A2")]
    assert jobs(0, append_vars=True)[0]["X"] == "AA2"
    assert [job["RequestMemory"] for job in jobs(1)] == [200]
    assert [job["Iwd"] for job in jobs(3)] == [f"{tmp_path}/d"] * 3
    with pytest.raises(SubmitError, match=r"^my\.dag:11: `request_memory"):
        jobs(2)


@pytest.mark.skipif(not CORPUS, reason="there is no corpus of DAG files beside the repository")
def test_real_dags_have_the_nodes_that_they_declare():
    for file in CORPUS:
        words = [line.upper().split()[:1] for line in file.read_text().splitlines()]
        declared = sum(words.count([word]) for word in ("JOB", "SUBDAG", "FINAL", "SERVICE"))
        assert len(read_dag(DagOptions((file.name,)), cwd=file.parent).nodes) == declared


def test_htcondor_counts_the_same_nodes_and_edges(read, tmp_path):
    inner = "JOB a x\nJOB b x\nJOB c {\nexecutable = x\n}\nPARENT a CHILD b c\n"
    read("JOB A x\nSPLICE S in.dag\nINCLUDE in.dag\nPARENT A CHILD S a\n", {"in.dag": inner})
    (tmp_path / "config").write_text("NETWORK_INTERFACE = 127.0.0.1\nNO_DNS = True\n")
    environ = {"CONDOR_CONFIG": "config", "_CONDOR_DEFAULT_DOMAIN_NAME": "example.org"}
    for file in ("my.dag", *map(str, CORPUS)):
        command = [real_tool("condor_dag_checker"), "-json", file]
        (theirs,) = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environ))
        dag = read_dag(DagOptions((file,)), cwd=tmp_path)
        assert (len(dag.nodes), len(edges(dag))) == (theirs["TotalNodes"], theirs["NumArcs"]), file
