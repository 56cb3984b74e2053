"""Write and read the literals whose spelling differs between the old and the new syntax."""

import math
import re

from kuntur.classad.values import from_bytes, to_bytes
from kuntur.patterns import on_demand

_LETTER_ESCAPES = dict(zip(b"\a\b\f\n\r\t\v", "abfnrtv", strict=True))
_UNESCAPED = {letter.encode(): bytes([byte]) for byte, letter in _LETTER_ESCAPES.items()}
_ESCAPED = {
    **{byte: chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in range(256)},
    **{byte: f"\\{letter}" for byte, letter in _LETTER_ESCAPES.items()},
    ord("\\"): "\\\\",
    0: r"\357\277\275",  # No syntax can write NUL, so it becomes U+FFFD.
}
_ESCAPE = on_demand(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_LINE_BREAK = on_demand("[\0\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def quote(text: str, mark: str = '"') -> str:
    """A new-syntax string, or with `mark="'"` a quoted name. It is all printable ASCII."""
    if not (text.isascii() and text.isprintable()) or "\\" in text:
        text = to_bytes(text).decode("latin-1").translate(_ESCAPED)
    return mark + text.replace(mark, "\\" + mark) + mark


def unescape(body: str) -> str:
    """What the text between the quotes of a new-syntax string stands for."""
    if "\\" not in body:
        return body
    return from_bytes(_ESCAPE.sub(_unescape_one, to_bytes(body)))


def _unescape_one(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8)]) if code[0] in b"01234567" else _UNESCAPED.get(code, code)


def quote_old(text: str, *, ends_line: bool) -> str:
    """An old-syntax expression, on one line, that gives `text`.

    Old syntax cannot escape a line break, nor a backslash before a closing quote in mid-line.
    Written raw, as HTCondor does, either would let the text pass for code. Such a string is
    written as `eval` of its new-syntax form, to which any ClassAd reader gives the right value.
    """
    broken = not text.isprintable() and _LINE_BREAK.search(text)
    if broken or (not ends_line and text.endswith("\\")):
        return f"eval({quote_old(quote(text), ends_line=False)})"
    return '"' + text.replace('"', '\\"') + '"'


def undo_eval(argument: str) -> str | None:
    """The string for which `quote_old` writes `eval` with this argument, if there is one."""
    text = unescape(argument[1:-1])
    unwritable = text.endswith("\\") or _LINE_BREAK.search(text)
    return text if unwritable and quote(text) == argument else None


def format_real(real: float, *, old: bool = False) -> str:
    if real == 0:
        return f"{real:.1f}"
    if not math.isfinite(real):
        word = "NaN" if math.isnan(real) else "INF" if real > 0 else "-INF"
        return f'real("{word}")'
    if not old:
        return f"{real:.15E}"
    text = f"{real:.16G}"
    return text if "." in text or "E" in text else text + ".0"
