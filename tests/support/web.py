"""A web server on loopback that can misbehave, and plugins for HTCondor's transfer interface."""

import base64
import contextlib
import datetime
import hashlib
import http.server
import ipaddress
import ssl
import threading
from collections import Counter

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.pools import program


class Site(http.server.ThreadingHTTPServer):
    """Serves `files`, by path and query. A GET first meets the `mishaps` listed for its path: a
    status, a place to redirect to, "cut" or "hang"."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate is not None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        self.files, self.mishaps, self.gets, self.logins = {}, {}, Counter(), []
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients break off on purpose."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._begin(self.server.files.get(self.path))

    def do_GET(self):
        site, data = self.server, self.server.files.get(self.path)
        site.gets[self.path] += 1
        site.logins.append(base64.b64decode(self.headers.get("Authorization", "")[6:]).decode())
        match (site.mishaps.get(self.path) or [None]).pop(0):
            case int(status):
                self.send_error(status)
            case "cut":
                self._begin(data)
                self.wfile.write(data[:-1])
            case "hang":
                with contextlib.suppress(OSError):
                    self.rfile.read()
                site.hung_up.set()
            case str(place):
                self.send_response(302)
                self.send_header("Location", place)
                self.end_headers()
            case None:
                self._begin(data)
                self.wfile.write(data or b"")

    def do_PUT(self):
        self.server.files[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()

    def _begin(self, data):
        self.send_response(404 if data is None else 200)
        self.send_header("Content-Length", str(len(data or b"")))
        self.send_header("ETag", f'"{hashlib.sha256(data or b"").hexdigest()}"')
        self.end_headers()

    def log_message(self, *_):
        pass


def make_certificate(path):
    """Self-signed, for 127.0.0.1, with its key in the same file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


def multi_file_plugin(path, scheme):
    """`SCHEME://PATH` is the file PATH. It adds the account that it ran as to each download."""
    return program(
        path,
        rf"""
        if [ $1 = -classad ]; then
            printf 'MultipleFileSupport = true\nSupportedMethods = "{scheme}"\n'
            printf 'StartdAttrs = "Vault"\nVault = 7\n'
            exit
        fi
        grep -q ^ClusterId $_CONDOR_JOB_AD || exit 9
        exec 3<>"$4"
        code=0
        while read -r ad; do
            url=$(sed 's/.*Url = "\([^"]*\)".*/\1/' <<<"$ad")
            file=$(sed 's/.*LocalFileName = "\([^"]*\)".*/\1/' <<<"$ad")
            far=${{url#*://}}; far=${{far%%\?*}}
            if [ "$5" = -upload ]; then install -D "$file" "$far"
            else cp "$far" "$file" && id -u >> "$file"
            fi && said='TransferSuccess = true' ||
                said="TransferSuccess = false; TransferError = \"no luck with $url\"" code=3
            echo "[ TransferURL = \"$url\"; TransferFileName = \"$file\"; $said ]" >&3
        done < "$2"
        exit $code
        """,
    )


def single_file_plugin(path, scheme):
    return program(
        path,
        f"""
        [ $1 = -classad ] && exec echo 'SupportedMethods = "{scheme}"'
        cp "${{1#*://}}" "${{2#*://}}" || {{ echo 'TransferError = "old trouble"'; exit 1; }}
        """,
    )
