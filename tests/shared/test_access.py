"""Who gets in: tokens, rights, and the limits on connections."""

import asyncio
import contextlib
import json
import re
import socket
import ssl
import stat
import subprocess
import sys
import time

import pytest
from support.pools import until
from support.raw_requests import ask, dial, issue, reply, send, wait_for_close
from support.shared_pools import shared_pool

import kuntur
from kuntur.host.remote import endpoint_of
from kuntur.model.rights import Right, with_implied
from kuntur.protocol.addresses import parse_address
from kuntur.protocol.tokens import parse_token
from kuntur.worker.connecting import Unwelcome, open_link

LIMITS = (
    "MAX_CONNECTIONS_PER_USER=6",
    "MAX_WAITS_PER_USER=2",
    "MAX_ANONYMOUS_CONNECTIONS=5",
    "MAX_TOKENS_PER_USER=2",
    "SEC_DEFAULT_AUTHENTICATION_TIMEOUT=3",
)


@pytest.fixture(scope="module")
def server(open_folder):
    lists = ("DENY_WRITE=watcher@pool.test", "ALLOW_READ=*@pool.test", "ALLOW_WRITE=*@pool.test")
    with shared_pool(open_folder, "UID_DOMAIN=pool.test", *LIMITS, *lists) as pool:
        yield pool
        assert pool.complaints() == []
        assert "kuntur_" not in (pool.home.path / "log/server.log").read_text()


def every_route(home):
    """The method, a path and the needed right of each route that a server registers."""
    script = """
import json, os
from kuntur.server.access.callers import is_public, needed_by
from kuntur.server.access.gate import Gate

async def tell(self, routes, on_use):
    assert [r.path[:6] for r in routes if is_public(r.handler)] == ["/healt", "/", "/page/"]
    guarded = [r for r in routes if not is_public(r.handler)]
    print(json.dumps([(r.method, r.path, needed_by(r.handler)) for r in guarded]), flush=True)
    os._exit(0)

Gate.open = tell
import kuntur.server.__main__
"""

    def example(variable):
        pattern = variable[1] or ".+"
        guesses = ("1", "12345678", "1.0.1", *pattern.split("|"))
        return next(guess for guess in guesses if re.fullmatch(pattern, guess))

    listed = json.loads(subprocess.check_output([sys.executable, "-c", script, home, "-"]))
    return [
        (method, re.sub(r"\{\w+(?::((?:[^{}]|\{[^{}]*\})+))?\}", example, path), needed)
        for method, path, needed in listed
    ]


def test_every_route_refuses_no_token_and_too_weak_a_one(server, tmp_path):
    tokens = {right: issue(server, "walker", right) for right in Right}
    routes = every_route(tmp_path)
    assert len(routes) > 25
    for method, path, needed in routes:
        assert ask(server, None, method, path)[0] == 401, path
        for right, token in tokens.items():
            if needed is not None and needed not in with_implied([right]):
                status, text = ask(server, token, method, path)
                assert status == 403, (path, right)
                assert f"needs the right {needed}, and walker@pool.test" in text

    marks = {path.removeprefix("/api/v1"): needed for _, path, needed in routes}
    assert {marks[path] for path in ("/clusters", "/jobs/act", "/jobs/edit")} == {Right.WRITE}
    assert marks["/machines/drain"] == marks["/pool/reconfigure"] == Right.ADMINISTRATOR
    assert [path for path, needed in marks.items() if needed is None] == ["/identity"]


def test_the_openapi_document_is_valid_and_has_every_route(server, tmp_path):
    import openapi_spec_validator

    document = json.loads(ask(server, issue(server, "reader", "READ"), "GET", "openapi.json")[1])

    openapi_spec_validator.validate(document)
    patterns = [
        re.compile(f"{method.upper()} " + re.sub(r"\{\w+\}", "[^/]+", path))
        for path, operations in document["paths"].items()
        for method in operations
    ]
    routes = [f"{method} {path}" for method, path, _ in every_route(tmp_path)]
    undescribed = [each for each in routes if not any(p.fullmatch(each) for p in patterns)]
    assert all(" /worker/" in route for route in undescribed), undescribed
    assert "hold" in document["components"]["schemas"]["Act"]["properties"]["action"]["enum"]


@pytest.mark.usefixtures("only_sqlite")
def test_a_token_is_one_word_and_only_its_hash_is_stored(server):
    made = server.run("kuntur", "token", "create", "ana", "--lifetime", "2d", "--note", "laptop")
    assert re.fullmatch(r"kuntur_[\w-]+\n", made.stdout)
    token = parse_token(made.stdout)
    listed = json.loads(server.run("kuntur", "token", "list", "--json").stdout)
    (info,) = (each for each in listed if each["id"] == token.id)
    assert (info["user"], info["rights"]) == ("ana@pool.test", ["READ", "WRITE"])
    assert (info["expires"] - info["created"], info["note"]) == (2 * 86400, "laptop")
    stored = b"".join(file.read_bytes() for file in server.home.path.glob("spool/queue.db*"))
    assert b"laptop" in stored
    for secret in (token.secret, token.secret.hex().encode(), made.stdout.strip().encode()):
        assert secret not in stored


def test_a_guessed_secret_and_a_wrong_pin_are_refused(server):
    token = parse_token(issue(server, "ana"))
    with pytest.raises(kuntur.PoolError, match="does not know the token"):
        kuntur.connect(token=token._replace(secret=bytes(24)).text()).slots()
    mispinned = token._replace(pin=bytes(32)).text()
    with pytest.raises(kuntur.PoolError, match="does not have the certificate that the token pins"):
        kuntur.connect(token=mispinned).slots()

    async def join(text):
        async with open_link(endpoint_of(text)):
            pass

    with pytest.raises(Unwelcome, match="does not have the certificate"):
        asyncio.run(join(mispinned))
    with pytest.raises(Unwelcome, match="needs the right DAEMON"):
        asyncio.run(join(token.text()))


def test_revoking_a_token_ends_its_link_and_its_waits(server):
    token = issue(server, "worker", "DAEMON,READ")

    async def join():
        async with open_link(endpoint_of(token)) as link:
            await asyncio.to_thread(server.run, "kuntur", "token", "revoke", token)
            return [frame async for frame in link]

    with dial(server) as waiting:
        send(waiting, token, "POST", "events/search", {"after": 2**40, "timeout": 60})
        assert asyncio.run(asyncio.wait_for(join(), 30)) == []
        wait_for_close(waiting)
    with pytest.raises(kuntur.PoolError, match=r"token \w+ of worker@pool.test was revoked on"):
        kuntur.connect(token=token).slots()


def test_an_expired_token_says_so_and_can_be_renewed(server):
    token = issue(server, "ana", lifetime=1)
    until(lambda: "expired on" in ask(server, token, "GET", "slots")[1], "it to expire")
    renew = f"tokens/{parse_token(token).id}/renew"
    assert ask(server, issue(server, "ana"), "POST", renew)[0] == 403
    assert ask(server, issue(server, "admin", "ADMINISTRATOR"), "POST", renew)[0] == 200
    assert ask(server, token, "GET", "slots")[0] == 200


@pytest.mark.parametrize("user", ["root", "root@pool.test", "root@elsewhere", "a b", "../x", ""])
def test_no_token_for_root_or_for_what_is_no_name(server, user):
    with pytest.raises(kuntur.PoolError, match=r"root's account|not a user's name"):
        issue(server, user)


def test_a_token_makes_no_tokens_and_sees_only_its_users(server):
    own, others = issue(server, "lister"), issue(server, "ana")
    assert "making a token with a token needs" in ask(server, own, "POST", "tokens")[1]
    listed = json.loads(ask(server, own, "GET", "tokens")[1])
    assert [info["user"] for info in listed] == ["lister@pool.test"]
    assert ask(server, own, "DELETE", f"tokens/{parse_token(others).id}")[0] == 403
    assert ask(server, others, "GET", "slots")[0] == 200


def test_a_local_user_makes_tokens_only_for_himself(server, two_users):
    user = two_users[0]
    script = """
from kuntur import PoolError
from kuntur.client.tokens import create
from kuntur.protocol.tokens import NewToken
for wanted in (
    NewToken("ana"), NewToken(None, ("ADMINISTRATOR",)), NewToken(None, ("DAEMON",)),
    NewToken(lifetime=1e9), NewToken(), NewToken(), NewToken(),
):
    try:
        print(create(wanted).info.user)
    except PoolError as error:
        print(error.cause)
"""
    said = server.run_as(user, "python", "-c", script).stdout.splitlines()
    lacking = f"needs the right ADMINISTRATOR, and {user.name}@pool.test has READ, WRITE"
    assert [lacking in line for line in said[:4]] == [True] * 4, said
    assert said[4:6] == [f"{user.name}@pool.test"] * 2
    assert "MAX_TOKENS_PER_USER" in said[6]


def test_the_allow_and_deny_lists_are_named_in_refusals(server):
    watcher = issue(server, "watcher")
    assert ask(server, watcher, "GET", "slots")[0] == 200
    status, text = ask(server, watcher, "POST", "clusters")
    assert (status, "DENY_WRITE" in text) == (403, True)
    assert "ALLOW_READ" in ask(server, issue(server, "ana@elsewhere"), "GET", "slots")[1]


def test_login_saves_a_token_that_commands_then_use(server, tmp_path):
    environ = server.environ | {"HOME": str(tmp_path)}
    for name in ("KUNTUR_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        environ.pop(name, None)
    saved, token = tmp_path / ".config/kuntur/token", issue(server, "ana")

    joining = issue(server, "worker", "DAEMON")
    refused = server.run("kuntur", "login", joining, env=environ, check=False)
    assert "A join token is for `kuntur worker`" in refused.stderr and not saved.exists()
    said = server.run("kuntur", "login", input=f"{token}\n", env=environ).stdout
    assert f"You are ana@pool.test in the shared pool at {server.address}" in said
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "Total for ana: 0 jobs" in server.run("condor_q", env=environ).stdout
    assert not (tmp_path / ".local").exists()  # no personal pool was started
    server.run("kuntur", "logout", env=environ)
    assert not saved.exists()


def test_one_user_cannot_take_all_connections_or_waits(server):
    greedy, other = issue(server, "greedy"), issue(server, "ana")
    wait = "POST", "events/search", {"after": 2**40, "timeout": 60}
    with contextlib.ExitStack() as stack:
        held = []
        for _ in range(6):
            held.append(stack.enter_context(dial(server)))
            send(held[-1], greedy, "GET", "slots")
            assert reply(held[-1])[0] == 200
        status, text = ask(server, greedy, "GET", "slots")
        assert (status, "MAX_CONNECTIONS_PER_USER" in text) == (429, True)
        for connection in held[:2]:
            send(connection, greedy, *wait)
        assert ask(server, other, "GET", "slots")[0] == 200
        send(held[2], greedy, *wait)
        status, text = reply(held[2])
        assert (status, "MAX_WAITS_PER_USER" in text) == (429, True)
    until(lambda: ask(server, greedy, "GET", "slots")[0] == 200, "the connections to be freed")


def test_silent_strangers_make_way_and_are_dropped(server):
    token, address = issue(server, "ana"), parse_address(server.address)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(40)]
        unfinished = stack.enter_context(dial(server))
        unfinished.sendall(b"GET /api/v1/slots HTTP/1.1\r\n")
        assert kuntur.connect(token=token).slots() is not None
        for connection in silent[:30]:  # gone already, long before their time is up
            assert connection.recv(1, socket.MSG_DONTWAIT) == b""
        wait_for_close(silent[-1])
        wait_for_close(unfinished)


def test_in_a_crowd_those_who_have_begun_their_handshake_are_not_cut_for_newcomers(server):
    address, tls = parse_address(server.address), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with contextlib.ExitStack() as stack:
        begun = [stack.enter_context(tls.wrap_socket(socket.socket())) for _ in range(5)]
        for connection in begun:
            connection.connect(address)
        with socket.create_connection(address, 30) as newcomer:
            wait_for_close(newcomer)
        for connection in begun:
            connection.sendall(b"GET /api/v1/slots HTTP/1.1\r\nHost: pool\r\n\r\n")
            assert reply(connection)[0] == 401


def test_junk_and_large_requests_are_refused_quickly_and_quietly(server):
    token = issue(server, "ana")
    for junk in (b"GET / HTTP/1.1\r\nHost: pool\r\n\r\n", bytes(range(256)) * 9):
        with socket.create_connection(parse_address(server.address), 30) as plain:
            plain.sendall(junk)
            wait_for_close(plain)
    for junk in (f"\0{token}\r\n\r\n", f"GET / HTTP/1.1\r\nAuthorization: {token * 99}\r\n\r\n"):
        with dial(server) as secure:
            secure.sendall(junk.encode())
            assert reply(secure)[0] == 400
    began = time.monotonic()
    status, text = ask(server, token, "POST", "jobs/search", length=2**30)
    assert (status, "16 MiB" in text, time.monotonic() - began < 10) == (413, True, True)
    assert (
        "may name 200,000" in ask(server, token, "POST", "jobs/wait", {"jobs": ["1"] * 200_001})[1]
    )
    for route, body in (
        ("jobs/search", {"constraint": "1 + " * 2**14 + "1"}),
        ("history/search", {"attributes": ["ProcId"] * 2**14}),
        ("jobs/edit", {"constraint": "true", "attributes": {"Note": "x" * 2**16}}),
    ):
        status, text = ask(server, token, "POST", route, body)
        assert (status, "64 KiB" in text) == (413, True)
    assert server.complaints() == []


def test_users_leave_room_for_workers(new_shared_pool):
    pool = new_shared_pool("MAX_CONNECTIONS=16")
    joining = issue(pool, "worker", "DAEMON")
    with contextlib.ExitStack() as stack:

        def hold(token):
            connection = stack.enter_context(dial(pool))
            send(connection, token, "GET", "identity")
            return reply(connection)

        answers = [hold(issue(pool, f"user{number}")) for number in range(9)]
        assert [status for status, _ in answers] == [200] * 8 + [503]
        assert "(MAX_CONNECTIONS), of which users may have 8" in answers[-1][1]
        assert hold(joining)[0] == 200
