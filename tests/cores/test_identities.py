"""Which account a job is given, and what follows from that for its files and limits."""

import asyncio
import threading

import pytest
from msgspec.structs import replace

from kuntur.classad import ClassAd, parse
from kuntur.errors import KunturError
from kuntur.machine import launch
from kuntur.machine.claims import Terms
from kuntur.machine.identities import Candidates, Identities, NoAccountYet, Visitor
from kuntur.machine.settings import Settings, SlotSpec
from kuntur.model.accounts import Account
from kuntur.model.ids import AttemptId
from kuntur.model.slots import SlotKind
from kuntur.protocol.containers import Runtime, Runtimes
from kuntur.protocol.starter import Limits
from kuntur.worker import accounts
from kuntur.worker.guests import guest_account

ANA = Account("ana", 1001, 1001, (1001, 50), "/home/ana")
GUEST = Account("guest70000", 70000, 70000, is_owner=False, is_listed=False)
LENT = Account("slot1", 900, 900)
SANDBOX = "/execute/job"
ENGINE = Runtimes(engine=Runtime("podman", "/usr/bin/podman"), folder="/home/containers")
DOCKER_JOB = {"WantDocker": True, "DockerImage": "localhost/image"}


def prepare(job=(), *, namesake=ANA, guest=GUEST, kind=SlotKind.STATIC, granted=(), **rules):
    runtimes = rules.pop("runtimes", Runtimes())
    rules = {"allow_owner": parse("true"), "barred_uids": frozenset({1500})} | rules
    identities = Identities("site", candidates=lambda _: Candidates(namesake, guest), **rules)
    slot = SlotSpec("slot1@host", kind, ClassAd({"SlotID": 1, "FileSystemDomain": "site"}), {})
    settings = Settings(
        "host", "", (slot,), "/execute", 0, {}, (), runtimes=runtimes, identities=identities
    )
    granted = {"Cpus": 1, "Memory": 256, "Disk": 2048} | dict(granted)
    terms = Terms("pool", AttemptId(1, 0, 1), slot.name, slot.name, granted, SANDBOX, 15)
    ad = {"User": "ana@site", "Cmd": "/bin/job", "Iwd": "/home/ana", "FileSystemDomain": "site"}
    ad |= {"ClusterId": 1, "ProcId": 0}
    prepared = launch.prepare("job", terms, ClassAd(ad | dict(job)), slot, settings, 0)
    assert terms.account == prepared.account
    return prepared


def test_trusted_owner_works_in_place():
    prepared = prepare({"User": "ana@SITE"})
    assert (prepared.account, prepared.program.folder) == (ANA, "/home/ana")


@pytest.mark.parametrize(
    ("job", "options", "why"),
    [
        ({"User": "ana@elsewhere"}, {}, "UID_DOMAIN is site, not elsewhere"),
        ({"User": "ana@site@elsewhere"}, {}, "not elsewhere"),
        ({"User": "site"}, {}, "UID_DOMAIN"),
        ({"RunAsOwner": False}, {}, "run_as_owner"),
        ({}, {"allow_owner": parse("TARGET.Unset")}, "STARTER_ALLOW_RUNAS_OWNER"),
        ({}, {"namesake": None}, "no account ana"),
        ({}, {"namesake": replace(ANA, uid=0), "min_uid": 0}, "root"),
        ({}, {"namesake": replace(ANA, gid=0)}, "root's group"),
        ({}, {"namesake": replace(ANA, uid=999)}, "system account"),
        ({}, {"namesake": replace(ANA, uid=65534)}, "system account"),
        ({}, {"namesake": replace(ANA, uid=1500)}, "server's own"),
    ],
)
def test_any_other_job_is_a_guest_whose_files_are_transferred(job, options, why):
    prepared = prepare(job, **options)
    assert (prepared.account, prepared.program.folder) == (GUEST, SANDBOX)
    assert prepared.program.environment["HOME"] == SANDBOX
    assert why in prepared.why_not_owner


def test_guest_drops_the_home_that_getenv_brought_but_keeps_another():
    def environment(text):
        return prepare({"Owner": "ana", "Environment": text}, namesake=None).program.environment

    brought = environment("HOME=/home/ana USER=ana")
    assert (brought["HOME"], brought["USER"]) == (SANDBOX, GUEST.name)
    assert environment("HOME=/scratch")["HOME"] == "/scratch"


def test_slots_account_comes_before_a_guest_but_not_for_local_jobs():
    lent = {"namesake": None, "slot_accounts": {1: LENT}, "other_slots_account": ANA}
    assert prepare(**lent).account == replace(LENT, is_owner=False)
    assert prepare(kind=SlotKind.LOCAL, **lent).account == GUEST


def test_job_waits_for_another_machine_if_no_guest_uid_is_left():
    assert prepare(guest=None).account == ANA
    with pytest.raises(NoAccountYet):
        prepare(namesake=None, guest=None)


def test_server_that_is_not_root_runs_only_its_own_users_local_jobs():
    assert prepare(kind=SlotKind.LOCAL, sole_name="ana").account is None
    with pytest.raises(KunturError, match="would run as the server's own account"):
        prepare(kind=SlotKind.LOCAL, sole_name="keeper")


@pytest.mark.parametrize("kind", [SlotKind.STATIC, SlotKind.LOCAL, SlotKind.SCHEDULER])
def test_spooled_job_streams_into_its_sandbox(kind):
    job = {"IsSpooled": True, "ShouldTransferFiles": "NO", "Out": "out", "StreamOut": True}
    assert prepare(job, kind=kind).program.stdout == f"{SANDBOX}/_condor_stdout"


def test_no_request_escapes_a_limit():
    assert prepare({"DefaultRequests": "Memory,Disk"}).limits == Limits(256, 2048)
    assert prepare(granted={"Memory": 0, "Disk": 0}).limits == Limits(128, 1024)


def test_roots_engine_mounts_only_the_sandbox():
    container = prepare(DOCKER_JOB | {"Cmd": "/root/program"}, runtimes=ENGINE).container
    assert [mount.source for mount in container.mounts] == [SANDBOX]
    assert container.user == ANA


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        ({"ShouldTransferFiles": "NO"}, "cannot mount its folder /home/ana"),
        ({"ContainerTargetDir": "//etc/"}, "cannot be mounted at"),
        ({"DockerImage": "containers-storage:[vfs@/root/store]image"}, "not the name of an image"),
        ({"DockerImage": "docker-archive:/root/image.tar"}, "not the name of an image"),
    ],
)
def test_roots_engine_is_given_no_path_of_a_users_choice(job, complaint):
    with pytest.raises(KunturError, match=complaint):
        prepare(DOCKER_JOB | job, runtimes=ENGINE)


def test_guest_uid_belongs_to_one_user_of_one_pool_for_good(tmp_path):
    def uid_of(*visitor):
        return guest_account(Visitor(*visitor), range(70000, 70004), {70002}, tmp_path).uid

    visitors = [("a", "p", "ana@site"), ("a", "q", "ana@site"), ("b", "p", "ana@site")]
    uids = [uid_of(*visitor) for visitor in visitors]
    assert sorted(uids) == [70000, 70001, 70003]
    with pytest.raises(KunturError, match="Raise NUM_GUEST_UIDS"):
        uid_of("a", "p", "stranger@site")
    assert [uid_of(*visitor) for visitor in visitors] == uids


def test_guest_never_gets_the_uid_of_an_account(tmp_path):
    with pytest.raises(KunturError, match="taken"):
        guest_account(Visitor("a", "p", "ana@site"), range(1), (), tmp_path)


def test_look_up_that_hangs_delays_only_its_user(monkeypatch):
    directory_is_back = threading.Event()

    def find(book, visitor, last):
        if visitor.user == "far@site":
            directory_is_back.wait(60)
        return Candidates(ANA, GUEST)

    monkeypatch.setattr(accounts.AccountBook, "_find", find)
    book = accounts.AccountBook()
    far, near = Visitor("a", "p", "far@site"), Visitor("a", "p", "near@site")
    with pytest.raises(NoAccountYet):
        book.candidates(far)
    asyncio.run(book.learn({near}))
    assert book.candidates(near).namesake == ANA
    directory_is_back.set()
    asyncio.run(book.learn({far}))
    assert book.candidates(far).namesake == ANA
