"""`kuntur web`."""

import html
import os
import subprocess
import sys
from pathlib import Path

import click

from kuntur.cli import output
from kuntur.client import views
from kuntur.client.transport import Transport
from kuntur.host.home import replace_file

_OPEN = "import sys, webbrowser; webbrowser.open(sys.argv[1])"


@click.command("web")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(no_browser: bool) -> None:
    """Show the pool in a web browser.

    It prints an address with a login token, opens it if there is a browser, and returns. Whoever
    has the address can act on your jobs. A personal pool serves the page on loopback only.

    \b
    Examples:
      kuntur web
      kuntur web --no-browser
    """
    transport = Transport.find()
    output.say(url := views.page_address(transport))
    if transport.is_remote:
        output.warn(["the address has your own token in it, so give it to nobody."])
    has_browser = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if has_browser and not no_browser:
        _open(url)
    elif transport.is_personal and "SSH_CONNECTION" in os.environ:
        port = url.partition("/#")[0].rpartition(":")[2]
        forward = f"ssh -N -L {port}:127.0.0.1:{port} {os.uname().nodename}"
        output.tell(f"To open it on your own machine, first run there: {forward}")


def _open(url: str) -> None:
    """By way of a private file, since other users can read a command line."""
    import platformdirs

    try:
        folder = platformdirs.user_cache_path("kuntur", ensure_exists=True)
        redirect = f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">\n'
        replace_file(file := Path(folder, "open-page.html"), redirect, 0o600)
        quiet = subprocess.DEVNULL
        words = [sys.executable, "-P", "-c", _OPEN, file.as_uri()]
        subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    except OSError as error:
        output.warn([f"cannot start a browser: {error}. Open the address yourself."])
