"""The access lists, and the rules on attributes, without a server."""

import ipaddress
import time

import pytest

from kuntur.classad import ClassAd, parse
from kuntur.errors import PoolError
from kuntur.formats.config import load_config
from kuntur.protocol.addresses import Address
from kuntur.scheduler.privacy import WITHHELD, Privacy
from kuntur.scheduler.protection import Protection
from kuntur.server.access.rights import Rights
from kuntur.server.access.tokens import Grant, Tokens


@pytest.fixture
def configured(tmp_path):
    def load(*knobs):
        (tmp_path / "config.d").mkdir(exist_ok=True)
        (tmp_path / "config.d/test.conf").write_text("\n".join(["FULL_HOSTNAME=ap.test", *knobs]))
        return load_config(tmp_path)

    return load


def initials(caller):
    return "".join(sorted(right[0] for right in caller.rights))


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        ([], "RW"),
        (["QUEUE_SUPER_USERS = condor, ana"], "ARW"),
        (["QUEUE_SUPER_USERS = ana@elsewhere"], "RW"),
        (["ALLOW_ADMINISTRATOR = ana@pool.test/ap.test"], "ARW"),
        (["ALLOW_ADMINISTRATOR = ap.test, *"], "RW"),
        (["QUEUE_SUPER_USERS = ana", "DENY_ADMINISTRATOR = ana@*"], "RW"),
        (["ALLOW_WRITE = other@pool.test"], "R"),
        (["ALLOW_WRITE = *.test", "ALLOW_READ = other@*"], "RW"),
        (["QUEUE_SUPER_USERS = ana", "DENY_WRITE = a*@POOL.test"], "R"),
        (["DENY_READ = 127.*"], ""),
    ],
)
def test_a_local_accounts_rights(configured, knobs, expected):
    rights = Rights(configured(*knobs), "pool.test", started_by=500)
    assert initials(rights.of_account(1000, "ana")) == expected
    assert initials(rights.of_account(0, "root")) == initials(rights.of_account(500, "x")) == "ADRW"


@pytest.mark.parametrize(
    ("entry", "address", "is_allowed"),
    [
        ("10.1.*", "10.1.2.3", True),
        ("10.1.*", "10.10.2.3", False),
        ("10.0.0.0/255.0.0.0", "10.1.2.3", True),
        ("ana@pool.test/10.0.0.0/8", "10.1.2.3", True),
        ("other@pool.test/10.0.0.0/8", "10.1.2.3", False),
        ("fd00::/8", "fd00::1", True),
        ("fd00::/8", "10.1.2.3", False),
        ("*.test", "10.1.2.3", False),
    ],
)
def test_a_token_is_limited_by_where_it_comes_from(configured, entry, address, is_allowed):
    rights = Rights(configured(f"ALLOW_WRITE = {entry}"), "pool.test", started_by=0)
    caller = rights.of_token("id", "ana", None, ["WRITE"], ipaddress.ip_address(address))
    assert initials(caller) == ("RW" if is_allowed else "R")


@pytest.mark.parametrize(
    ("setting", "warns"),
    [
        ("ALLOW_WRITE = *@pool.test, 10.0.0.0/8", False),
        ("DENY_WRITE = *.elsewhere.test", True),
        ("ALLOW_ADMINISTRATOR = $(FULL_HOSTNAME)", True),
        ("ALLOW_ADVERTISE_STARTD = 10.*", True),
        ("QUEUE_ALL_USERS_TRUSTED = true", True),
        ("QUEUE_ALL_USERS_TRUSTED = false", False),
        ("SYSTEM_PROTECTED_JOB_ATTRS = Grant", True),
    ],
)
def test_what_is_not_applied_is_warned_of(configured, setting, warns):
    assert len(configured(setting).warnings()) == warns


def test_a_personal_pools_owner_keeps_the_freedom_that_a_shared_pools_user_lacks():
    protection, ad = Protection(), ClassAd({"NumJobStarts": 3, "AuthTokenId": "x"})
    protection.check_submitted(ad, is_administrator=True)
    protection.check_edited(ad, is_administrator=True)
    protection.configure(is_shared=True)
    fresh = ClassAd(
        {"NumJobStarts": 0, "HoldReasonCode": 15, "DiskUsage": 9, "ExitBySignal": False}
    )
    protection.check_submitted(fresh, is_administrator=False)
    for name, value in (("numJobStarts", parse("0 - 1")), ("HoldReasonCode", 26), ("OsUser", "x")):
        with pytest.raises(PoolError, match=f'attribute "{name}"'):
            protection.check_submitted(ClassAd({name: value}), is_administrator=False)


@pytest.mark.parametrize(
    ("code", "reason", "is_shown"),
    [
        (1, "by user ana", True),
        (13, "reading /data/in: no such file", True),
        (13, "the plugin said: secret", False),
        (6, "the runtime said: secret", False),
        (3, "PeriodicHold evaluated to TRUE", True),
    ],
)
def test_a_stranger_sees_only_reasons_that_cannot_quote_a_program(code, reason, is_shown):
    privacy, cluster = Privacy(["ApiKey"]), ClassAd({"Environment": "K=$$(Name)", "apikey": "k"})
    own = {"HoldReason": reason, "HoldReasonCode": code, "MATCH_EXP_Environment": "K=slot1"}
    job = ClassAd(own | {"ToE": ClassAd({"Who": "setup", "Reason": reason})}, base=cluster)
    assert dict(privacy.job_view(job, privacy.cluster_view(cluster))) == {
        "HoldReason": reason if is_shown else WITHHELD,
        "HoldReasonCode": code,
        "ToE": ClassAd({"Who": "setup"}),
    }


@pytest.mark.parametrize(("days_left", "warnings"), [(31, 0), (29, 1)])
def test_a_join_token_is_warned_of_once_a_day_in_its_last_month(sim, caplog, days_left, warnings):
    tokens = Tokens(sim.scheduler.queue.records("token", Grant), "pool", bytes(32), "pool.test")
    now = time.time()
    grant = Grant("", "worker", None, ["DAEMON"], now - 1e8, now + days_left * 86400, "root")
    token = tokens.issue(grant, Address("pool.test", 9618))
    for _ in range(3):
        tokens.warn_of_expiry(token.id)
    assert caplog.text.count(f"kuntur token renew {token.id}") == warnings
