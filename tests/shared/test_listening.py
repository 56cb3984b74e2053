"""The server's addresses and certificates, and how clients find it and lose it."""

import contextlib
import datetime
import os
import ssl
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.accounts import NOBODY
from support.namespaces import network
from support.raw_requests import dial, issue

import kuntur
from kuntur.client import locating
from kuntur.client.transport import Transport
from kuntur.formats.config import load_config
from kuntur.host.home import Home
from kuntur.protocol.addresses import Address, parse_address
from kuntur.protocol.tokens import Token, parse_token
from kuntur.server.access.certificates import _self_signed
from kuntur.server.access.listening import open_listeners

TOKEN = Token("00" * 6, "11" * 4, bytes(24), bytes(32), Address("::1", 9618))


@contextlib.contextmanager
def listening(path, address, *knobs):
    home = Home(path)
    home.create()
    (path / "config.d").mkdir(exist_ok=True)
    (path / "config.d/test.conf").write_text("\n".join(knobs))
    listeners = open_listeners(home, load_config(path), address)
    try:
        listeners.listen()
        yield listeners
    finally:
        for listener in (listeners.local, *listeners.network):
            listener.close()


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("pool.test:80", "pool.test", 80),
        ("[::1]:80", "::1", 80),
        ("[::1]", "::1", 9618),
        ("::1", "::1", 9618),
        (":80", "", 80),
        ("*:80", "", 80),
        ("80", "", 80),
        ("127.0.0.1", "127.0.0.1", 9618),
    ],
)
def test_the_forms_of_an_address(text, host, port):
    assert parse_address(text) == (host, port)


@pytest.mark.parametrize("text", ["", "a:b", "a:65536", "a:", "a b", "[x]:1", "http://a:1", "a..b"])
def test_what_is_no_address(text):
    with pytest.raises(kuntur.KunturError, match="is not an address"):
        parse_address(text)


def test_any_slip_in_copying_a_token_is_noticed_and_not_quoted():
    text = TOKEN.text()
    assert parse_token(f" {text}\n") == TOKEN
    for place in range(len(text)):
        for slip in (text[:place], f"{text[:place]}{'AB'[text[place] == 'A']}{text[place + 1 :]}"):
            with pytest.raises(kuntur.PoolError) as refusal:
                parse_token(slip)
            assert text[8:20] not in str(refusal.value)


def test_a_wildcard_serves_both_families_on_one_port(tmp_path):
    script = """
import socket, sys
from kuntur.formats.config import load_config
from kuntur.host.home import Home
from kuntur.server.access.listening import open_listeners
home = Home(sys.argv[1])
home.create()
listeners = open_listeners(home, load_config(home.path), "9700")
listeners.listen()
for host in ("127.0.0.1", "::1"):
    socket.create_connection((host, 9700)).close()
print(listeners.address)
"""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    trial = ["sh", "-c", '"$@" grep -q . /proc/net/if_inet6', "-", *isolated]
    if subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs a network namespace with IPv6")
    said = subprocess.check_output(
        [*isolated, sys.executable, "-c", script, tmp_path],
        env=os.environ | {"_CONDOR_FULL_HOSTNAME": "pool.test"},
    )
    assert said == b"pool.test:9700\n"


def test_a_host_name_that_leads_nowhere_gives_way_to_an_address():
    script = "from kuntur.host.network import known_as as k; print(k('localhost'), k('a..b'))"
    with network(2) as hosts:
        said = subprocess.check_output([*hosts[1].prefix, sys.executable, "-c", script], text=True)
    assert said.split() == [hosts[1].ipv4] * 2


def test_a_busy_port_is_named_and_nat_changes_the_tokens_address(tmp_path):
    with listening(tmp_path, "127.0.0.1:0", "TCP_FORWARDING_HOST=outer.test") as first:
        port = first.network[0].getsockname()[1]
        assert first.address == f"outer.test:{port}"
        busy = f"cannot listen on 127.0.0.1:{port}: Address already in use"
        with pytest.raises(kuntur.PoolError, match=busy), listening(tmp_path, f"127.0.0.1:{port}"):
            pass
    with listening(tmp_path, f"127.0.0.1:{port}") as second:
        assert second.pin == first.pin
    assert stat.S_IMODE((tmp_path / "tls/own.pem").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("certificate", "key", "fault"),
    [
        ("missing", "one", "CERTFILE = .* cannot be read: No such file"),
        ("junk", "one", "CERTFILE = .* holds no certificate"),
        ("one", "junk", "KEYFILE = .* holds no private key"),
        ("one", "other", "cannot be used with the key .* mismatch"),
        (None, "one", "AUTH_SSL_SERVER_CERTFILE is not"),
    ],
)
def test_a_sites_unusable_certificate_is_explained(tmp_path, certificate, key, fault):
    for name, data in (("one", _self_signed([])), ("other", _self_signed([])), ("junk", b"\xff")):
        (tmp_path / name).write_bytes(data)
    knobs = [f"AUTH_SSL_SERVER_KEYFILE={tmp_path / key}"]
    knobs += [f"AUTH_SSL_SERVER_CERTFILE={tmp_path / certificate}"] if certificate else []
    with pytest.raises(kuntur.ConfigError, match=fault), listening(tmp_path, "127.0.0.1:0", *knobs):
        pass


def next_years_certificate():
    """Today's, as a machine sees it whose clock is a year behind."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, year = x509.Name.from_rfc4514_string("CN=pool.test"), datetime.timedelta(days=365)
    start = datetime.datetime.now(datetime.UTC) + year
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, start + year)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret


def test_a_wait_and_old_tokens_outlast_a_kill_and_a_renewed_certificate(new_shared_pool, tmp_path):
    site = tmp_path / "site.pem"
    site.write_bytes(next_years_certificate())
    pool = new_shared_pool(f"AUTH_SSL_SERVER_CERTFILE={site}")
    token, joining = issue(pool, "ana"), pool.join_token()
    remote = kuntur.connect(token=token)
    job = remote.submit(text="executable = /bin/true\ntransfer_executable = false\nqueue")
    assert not remote.wait(job, timeout=0).settled  # there is no worker
    with ThreadPoolExecutor() as threads:
        pool.server.kill()
        waiting = threads.submit(remote.wait, job)
        with pytest.raises(kuntur.PoolError, match=f"shared pool in {pool.home.path} is not run"):
            kuntur.connect(pool.home.path).slots()
        with pytest.raises(kuntur.PoolError, match=f"cannot reach .* at {pool.address}"):
            kuntur.connect(token=token).slots()
        assert pool.home.pid("server") is None  # nothing started one in its place
        site.write_bytes(_self_signed([]))
        pool.start_server()
        pool.api.act("remove", job)
        assert waiting.result(60).removed == 1

    pool.add_worker(tokens=[joining])
    renewed = issue(pool, "ana")
    assert parse_token(renewed).pin != parse_token(token).pin
    assert kuntur.connect(token=renewed).wait(job).removed == 1
    with dial(pool) as browser:
        assert ssl.DER_cert_to_PEM_cert(browser.getpeercert(True)) in site.read_text()


def test_which_pool_is_meant(tmp_path, monkeypatch):
    for name in ("KUNTUR_HOME", "KUNTUR_TOKEN", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(locating, "SYSTEM_HOME", system := tmp_path / "system")

    def token_for(port):
        return TOKEN._replace(address=Address("127.0.0.1", port)).text()

    def save(port):
        locating.login_file().parent.mkdir(parents=True)
        locating.login_file().write_text(token_for(port))

    assert Transport.find().is_personal
    system.mkdir()
    Home(system).save_address(":9618")
    assert Transport.find().name == f"the shared pool in {system}"
    save(1)
    assert Transport.find().name.endswith(":1")
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "named"))
    assert Transport.find().is_personal
    save(2)
    assert Transport.find().name.endswith(":2")
    assert Transport.find(system).name == f"the shared pool in {system}"
    monkeypatch.setenv("KUNTUR_TOKEN", token_for(3))
    assert Transport.find().name.endswith(":3")
    assert Transport.find(token=token_for(4)).name.endswith(":4")
    monkeypatch.setenv("KUNTUR_TOKEN", "slip")
    with pytest.raises(kuntur.PoolError, match="KUNTUR_TOKEN: that is not a token"):
        Transport.find()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second account")
def test_nothing_is_sent_to_a_socket_that_another_user_planted(open_folder, two_users):
    home = Home(open_folder / "planted")
    home.path.mkdir()
    home.path.chmod(0o1777)
    home.save_address(":9618")
    script = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print(flush=True)
print(listener.accept()[0].recv(99))
"""
    command = [two_users[0].bin / "python", "-c", script, home.path / "server.sock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **NOBODY) as planter:
        planter.stdout.readline()
        with pytest.raises(kuntur.PoolError, match="uid 65534, who does not own the folder"):
            kuntur.connect(home.path).slots()
        assert planter.stdout.read() == b"b''\n"
