"""Mail addresses that users give. Only plain ones pass, since they become a program's arguments,
where `-x` is an option, `|x` a command and `/x` a file."""

import re

from kuntur.errors import KunturError

MOST_ADDRESSES = 20

_ADDRESS = re.compile(r"\w[\w.+='-]{0,127}(@\w[\w.-]{0,253})?", re.ASCII)


def mail_addresses(text: str) -> list[str]:
    """Split at commas and spaces. One may lack its domain."""
    addresses = [word for word in re.split("[, \t]", text) if word]
    if len(addresses) > MOST_ADDRESSES:
        raise KunturError(
            f"there are more than {MOST_ADDRESSES} addresses", remedy="Use a mailing list."
        )
    for address in addresses:
        if not _ADDRESS.fullmatch(address):
            raise KunturError(
                f"{address[:80]!r} is not a mail address",
                remedy="Write plain addresses such as ana@example.org, with commas between them.",
            )
    return addresses
