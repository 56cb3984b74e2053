"""Where a worker keeps its tools for jobs: in LIBEXEC, if jobs' accounts can get there."""

import os
import stat
from pathlib import Path

from kuntur.formats.config import Config, knobs
from kuntur.worker.posts import Post


def tools_folder(config: Config, post: Post, execute: Path) -> Path:
    folder = config[knobs.LIBEXEC]
    is_chosen = config.origin(knobs.LIBEXEC.name) != "built-in default"
    if is_chosen or post.duty.is_one_users or os.geteuid() != 0:
        return folder
    above = [each.stat() for each in folder.resolve().parents if each.exists()]
    is_fit = all(each.st_uid == 0 and each.st_mode & stat.S_IXOTH for each in above)
    return folder if is_fit else execute / "libexec"  # sandboxes pass the same test
