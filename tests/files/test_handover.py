"""Root hands the server's account its own files, and falls for nothing that it could plant."""

import logging
import os
import stat

import pytest

from kuntur.errors import ConfigError
from kuntur.formats.config import knobs, load_config
from kuntur.host import logs
from kuntur.model.accounts import Account
from kuntur.server.startup import handover
from kuntur.server.startup.privileges import server_account

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")

SERVER = Account("server", 60705, 60705)
NEXT_SERVER = Account("next", 60706, 60706)


@pytest.fixture
def secret(tmp_path):
    """A file of root's, which must come through unchanged."""
    (tmp_path / "etc").mkdir()
    path = tmp_path / "etc/secret"
    path.write_text("secret")
    before = path.stat()
    yield path
    assert (path.read_text(), path.stat().st_mode) == ("secret", before.st_mode)
    assert (path.stat().st_uid, path.parent.stat().st_uid) == (0, 0)


def plant(link, target):
    link.symlink_to(target)
    os.lchown(link, SERVER.uid, SERVER.gid)


def test_a_spool_changes_hands_but_not_what_its_links_lead_to(tmp_path, secret):
    spool = tmp_path / "spool"
    handover.give_spool(spool, SERVER)
    (spool / "checkpoints").mkdir()
    own = [spool / "queue.db", spool / "checkpoints/1.0"]  # as root restores them from a backup
    for path in own:
        path.touch()
    plant(spool / "soft", secret)
    plant(spool / "files", secret.parent)
    (spool / "hard").hardlink_to(secret)

    for account in (SERVER, NEXT_SERVER):
        handover.give_spool(spool, account)

        assert {path.stat().st_uid for path in (spool, own[1].parent, *own)} == {account.uid}
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700


def test_a_folder_that_is_no_spool_is_not_given_away(tmp_path, secret):
    plant(tmp_path / "spool", secret.parent)

    with pytest.raises(OSError, match="is not root's"):
        handover.give_spool(tmp_path / "spool", SERVER)
    with pytest.raises(OSError, match="other files, and no queue"):
        handover.give_spool(secret.parent, SERVER)


@pytest.mark.parametrize("link", [plant, lambda link, target: link.hardlink_to(target)])
def test_root_follows_no_link_in_a_log_folder_of_the_servers(tmp_path, secret, link):
    folder = tmp_path / "log"
    folder.mkdir()
    os.chown(folder, SERVER.uid, SERVER.gid)
    for name in ("server.log", "worker.log"):
        link(folder / name, secret)

    with pytest.raises(OSError, match="link"):
        handover.give_logs(folder, ["server.log"], SERVER)
    with pytest.raises(OSError, match="link"):
        logs.direct_to(folder / "worker.log", logging.INFO, 0, 1, echo=False)


def test_condor_ids_names_the_account_and_never_root(tmp_path):
    def account(**environ):
        return server_account(load_config(tmp_path, environ=environ))

    assert account().uid not in (0, 65534)
    assert (account(CONDOR_IDS="1.2").uid, account(_CONDOR_CONDOR_IDS="1.2").gid) == (1, 2)
    for ids in ("0.0", "5.0", "kuntur", "5", "-1.-1", "4294967295.5"):
        with pytest.raises(ConfigError, match=f"{knobs.CONDOR_IDS.name} = {ids} is not"):
            account(CONDOR_IDS=ids)
