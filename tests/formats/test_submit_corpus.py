"""Other people's submit files give the job ads that HTCondor gives."""

import re
from pathlib import Path

import pytest
from support.real_submit import Submitter

CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "submit"
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason=f"there is no corpus in {CORPUS}"))


@pytest.mark.parametrize(
    "path", sorted(CORPUS.glob("*")) or [ABSENT], ids=lambda path: path and path.name
)
def test_public_file_gives_htcondors_ads(path, tmp_path):
    submitter = Submitter(tmp_path)
    text = path.read_bytes()
    submitter.write("temp/splits_.txt", "0, 100, 200\n1, 200, 300\n")
    # Paths on the authors' machines cannot be made here, so those two lines are overridden.
    append = ["initialdir = temp"] if re.search(rb"(?im)^initialdir", text) else []
    written = re.search(rb"(?im)^\s*executable\s*=\s*(.*?)\s*$", text)
    name = written[1].decode() if written else ""
    if re.fullmatch(r"(\./)?\w[\w./-]*", name) and ".." not in name:
        submitter.write(name, "#!/bin/sh\n")
    elif name:
        append.append("transfer_executable = false")

    submitter.assert_agrees(text, append=append)
