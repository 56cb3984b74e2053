"""Keep secrets out of a listing of settings, which people paste into mails and bug reports."""

import contextlib
import re
from collections.abc import Mapping

from kuntur.errors import KunturError
from kuntur.formats.config import foreign
from kuntur.formats.config.config import Config
from kuntur.formats.config.knob import REGISTRY
from kuntur.formats.config.verdicts import split_prefix
from kuntur.formats.macros import values

HIDDEN = "<hidden>"
_SHORTEST = 4  # anything shorter would be found in harmless text too
_WORDS = r"pass(?:word|wd|phrase)|secret|token|credential|(?:api|access|private|_)key|_pass\b"
_SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)
_ONLY_ABOUT_ONE = re.compile(
    r"^sec_|.*(file|dir|directory|path|url|names|lifetime|_limit)$", re.IGNORECASE
)
# In each, the first group stays.
_WITHIN_TEXT = [
    re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)"),
    re.compile(
        rf"""((?:{_WORDS})\w{{0,40}}=|--?(?:password|token|secret) +|\bbearer +)"""
        r"""(?![=?!])(?:'[^']*'|"[^"\s]+"|[^\s;&"']+)""",
        re.IGNORECASE,
    ),
    re.compile(r"(PRIVATE KEY-----)[^-]+"),
    re.compile(r"()\b(?:kuntur_[\w-]{60,}|eyJ[\w-]{10,}\.[\w-]+\.[\w-]+)"),
]
# What is not a setting may be anything, such as a line of a password file.
_QUOTED_LINE = re.compile(r"""(?<=^cannot understand )['"].*|^['"].*(?= cannot be a name$)""")


class Redactor:
    def __init__(self, config: Config, environ: Mapping[str, str]) -> None:
        secrets = {value for name, value in environ.items() if _names_a_secret(name)}
        for definition in config.settings():
            if _names_a_secret(definition.name):
                secrets.add(definition.value)
                with contextlib.suppress(KunturError):
                    secrets.add(config.expand(definition.value, definition.where))
        bare = {secret.strip("\"' ") for secret in secrets}
        kept = [each for each in bare if len(each) >= _SHORTEST and not _is_a_switch(each)]
        self._secrets = sorted(kept, key=len, reverse=True)

    def value(self, name: str, text: str) -> str:
        return HIDDEN if _names_a_secret(name) and not _is_a_switch(text) else self.text(text)

    def error(self, error: KunturError) -> KunturError:
        return KunturError(
            self.text(_QUOTED_LINE.sub("what is on this line", error.cause)),
            where=error.where and self.text(error.where),
            remedy=error.remedy and self.text(error.remedy),
        )

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        for pattern in _WITHIN_TEXT:
            text = pattern.sub(rf"\1{HIDDEN}", text)
        return text


def _names_a_secret(name: str) -> bool:
    """No knob holds one: Kuntur's and HTCondor's name files. A site's own macro may."""
    bare = split_prefix(name)[1]
    if not _SECRET_NAME.search(bare) or _ONLY_ABOUT_ONE.match(bare):
        return False
    return bare.lower() not in REGISTRY and not foreign.by_name(bare)


def _is_a_switch(text: str) -> bool:
    return not text or text.lower() in values.BOOLEAN_WORDS
