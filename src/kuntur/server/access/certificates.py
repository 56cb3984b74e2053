"""The server's certificates: its own or the site's, and the earlier ones that tokens still pin.

A token's holder names its pin in the handshake, and is shown that certificate. So a site can
renew its certificate, key and all, and no worker or user needs a new token.
"""

import hashlib
import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kuntur.errors import ConfigError, PoolError
from kuntur.formats.config import Config, knobs
from kuntur.host.home import Home, sync_folder
from kuntur.protocol.tokens import server_name_for

_FOLDER = "tls"
_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"


@dataclass(frozen=True)
class Certificate:
    context: ssl.SSLContext
    pem: str
    shown: dict[str, ssl.SSLContext] = field(default_factory=dict)  # by the name that asks for it

    def also_show(self, files: Iterable[Path]) -> None:
        for each in map(_load_kept, files):
            self.shown[server_name_for(each.pin)] = each.context

    @property
    def pin(self) -> bytes:
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.pem)).digest()


class _HasPassphrase(Exception):
    pass


def load_certificate(home: Home, config: Config, hosts: list[str]) -> Certificate:
    """The one that new tokens pin. `hosts` are the names for a certificate that must be made."""
    folder = home.path / _FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    if site := _site_files(config):
        current = _load_site(config, *site)
        both = b"\n".join(file.read_bytes() for file in dict.fromkeys(site))
        _keep(folder / f"site-{current.pin.hex()[:16]}.pem", both, 0o600)
    else:
        if not (folder / "own.pem").exists():
            _keep(folder / "own.pem", _self_signed(hosts), 0o600)
        current = _load_kept(folder / "own.pem")
    _keep(home.path / "certificate.pem", current.pem.encode(), 0o644)
    current.also_show(folder.glob("*.pem"))

    def choose(connection: ssl.SSLObject, name: str | None, _: object) -> None:
        connection.context = current.shown.get(name or "", current.context)

    current.context.sni_callback = choose
    return current


def key_files(home: Home) -> dict[str, bytes]:
    """For backups, by their paths in the home. To be read before the server gives up root."""
    return {
        f"{_FOLDER}/{file.name}": file.read_bytes() for file in home.path.glob(f"{_FOLDER}/*.pem")
    }


def _site_files(config: Config) -> tuple[Path, Path] | None:
    certificate, key = config[knobs.AUTH_SSL_SERVER_CERTFILE], config[knobs.AUTH_SSL_SERVER_KEYFILE]
    if certificate is None and key is not None:
        raise ConfigError(
            "AUTH_SSL_SERVER_KEYFILE is set, but AUTH_SSL_SERVER_CERTFILE is not",
            where=config.origin("AUTH_SSL_SERVER_KEYFILE"),
            remedy="Set both, or neither to have the server make its own certificate.",
        )
    return None if certificate is None else (certificate, key or certificate)


def _load_site(config: Config, certificate: Path, key: Path) -> Certificate:
    def unusable(part: str, cause: str, remedy: str) -> ConfigError:
        knob = f"AUTH_SSL_SERVER_{part}FILE"
        return config.unusable(knob, ConfigError(cause, remedy=remedy))

    texts = {}
    for part, file in (("CERT", certificate), ("KEY", key)):
        try:
            texts[part] = file.read_text("latin-1")
        except OSError as error:
            remedy = "Correct the path, or let the account that starts the server read it."
            raise unusable(part, f"cannot be read: {error.strerror}", remedy) from None
    if _BEGIN not in texts["CERT"]:
        raise unusable("CERT", "holds no certificate", f"It must be PEM, with a line {_BEGIN}.")
    if "PRIVATE KEY-----" not in texts["KEY"]:
        remedy = "Set AUTH_SSL_SERVER_KEYFILE to the certificate's key, in PEM."
        raise unusable("CERT" if key == certificate else "KEY", "holds no private key", remedy)
    try:
        return _load(certificate, key)
    except _HasPassphrase:
        remedy = "Give the server a copy without one: `openssl pkey -in KEY -out COPY`."
        raise unusable("KEY", "has a passphrase", remedy) from None
    except ssl.SSLError as error:
        reason = (error.reason or "one of the two is damaged").lower().replace("_", " ")
        remedy = "Check that the key is this certificate's, and that its chain comes after it."
        raise unusable("CERT", f"cannot be used with the key {key}: {reason}", remedy) from None


def _load_kept(file: Path) -> Certificate:
    try:
        return _load(file, file)
    except (ssl.SSLError, _HasPassphrase):
        raise PoolError(
            f"the server's certificate {file} is damaged",
            remedy="Restore it from a backup. Or delete it, and replace the tokens that pin it.",
        ) from None


def _load(certificate: Path, key: Path) -> Certificate:
    def never_ask() -> bytes:
        raise _HasPassphrase

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.num_tickets = 0  # no client resumes
    context.load_cert_chain(certificate, key, never_ask)
    body = certificate.read_text("latin-1").partition(_BEGIN)[2].partition(_END)[0]
    return Certificate(context, f"{_BEGIN}{body}{_END}\n")


def _keep(file: Path, data: bytes, mode: int) -> None:
    """Whole or not at all, and durably: every token depends on it."""
    if file.exists() and file.read_bytes() == data:
        return
    draft = file.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        os.fchmod(stream.fileno(), mode)
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    sync_folder(file.parent)


def _self_signed(hosts: list[str]) -> bytes:
    """The names and dates are for curl and browsers. A token's holder reads neither."""
    import datetime
    import ipaddress

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def general_name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host)

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Kuntur server")])
    names = dict.fromkeys(host for host in (*hosts, "localhost", "127.0.0.1", "::1") if host)
    now, year = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=365)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - 2 * year)
        .not_valid_after(now + 100 * year)
        .add_extension(
            x509.SubjectAlternativeName([general_name(host) for host in names if host.isascii()]),
            critical=False,
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
