"""Answer the server's requests for a running job's output."""

import asyncio
import os
from functools import partial

from kuntur.files.peeking import read_part, read_part_within
from kuntur.machine.claims import Terms
from kuntur.protocol import link
from kuntur.worker.job_files import JobFiles


async def answer_peek(peek: link.Peek, terms: Terms | None, files: JobFiles) -> link.Peeked:
    if terms is None:
        return link.Peeked(peek.request, problem="the machine no longer has the job")
    path = terms.stdout if peek.stream == "stdout" else terms.stderr
    path = os.path.join(terms.sandbox, peek.file) if peek.file else path
    try:
        part = await asyncio.get_running_loop().run_in_executor(
            files.threads(terms.account),
            partial(read_part_within, terms.sandbox) if peek.file else read_part,
            path,
            peek.offset,
            peek.max_bytes,
            files.of(terms.account),
        )
    except OSError as error:
        return link.Peeked(peek.request, problem=f"{path}: {error.strerror}")
    return link.Peeked(peek.request, *part)
