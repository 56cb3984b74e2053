"""The lists in a job ad that say which files travel, and under which names."""

import re

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://.", re.DOTALL)
_CREDENTIALS = re.compile(r"://[^/?#\s]*@")
_QUERY = re.compile(r"(://[^?\s]{0,4096})\?\S*")
_RULE_END = re.compile(r"(?<!\\);")
_RULE_EQUALS = re.compile(r"(?<!\\)=")
_ESCAPED = re.compile(r"\\([;=])")
_BLANKS = " \t\r\n"


def split_file_list(text: str) -> list[str]:
    """Split TransferInput and its like. Only commas separate, so a name may hold spaces."""
    names = (name.strip(_BLANKS) for name in text.split(","))
    return [name for name in names if name]


def parse_remaps(text: str) -> dict[str, str]:
    """Read TransferOutputRemaps: `name = new name; ...`, where a backslash escapes `;` and `=`.

    As in HTCondor, the first rule for a name wins and a rule with no `=` is skipped.
    """
    remaps: dict[str, str] = {}
    for rule in _RULE_END.split(text):
        sides = [_ESCAPED.sub(r"\1", side.strip(_BLANKS)) for side in _RULE_EQUALS.split(rule, 1)]
        if len(sides) == 2 and all(sides):
            remaps.setdefault(sides[0], sides[1])
    return remaps


def url_scheme(name: str) -> str | None:
    """The scheme as written, if the name is a URL and not a path."""
    url = _URL.match(name)
    return url[1] if url else None


def url_method(url: str) -> str:
    """The scheme that chooses a plugin: `https` for `token+HTTPS://host/a`."""
    return re.split(r"[+.-]", url_scheme(url) or "")[-1].lower()


def url_file_name(url: str) -> str:
    """What a URL's file is called in the sandbox; "" if it has no name. Escapes stay as written."""
    name = re.split(r"[?#]", url.partition("://")[2])[0].rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") or "\0" in name else name


def shown(text: str) -> str:
    """Without the passwords and queries of any URLs in it, for a hold's reason or a log."""
    return _QUERY.sub(r"\1?...", _CREDENTIALS.sub("://", text))


def parse_plugins(text: str) -> dict[str, str]:
    """Read TransferPlugins, `a, b = program; ...`, as each scheme's program."""
    rules = (rule.partition("=") for rule in text.strip('"').split(";"))
    return {
        scheme.lower(): program.strip(_BLANKS)
        for schemes, _, program in rules
        for scheme in schemes.replace(",", " ").split()
        if program.strip(_BLANKS)
    }
