"""What a worker and its server say about an attempt's files, beside the streams themselves.

GET  FILES_ROUTE/ATTEMPT/inputs    all inputs; for a worker with a cache, most as offers
POST FILES_ROUTE/ATTEMPT/wanted    the data of those offers that its cache lacks
POST FILES_ROUTE/ATTEMPT/receipt   the sandbox is filled, if the first answer could not tell
PUT  FILES_ROUTE/ATTEMPT/outputs   or /checkpoint; the answer is a `TransferResult`
"""

from msgspec import Struct

WANTED, RECEIPT = "wanted", "receipt"
CACHE_HEADER = "Kuntur-Cache"  # present if the worker has one
BEAT_HEADER = "Kuntur-Beat"  # the most seconds for which a waiting server may say nothing
MOST_WANTED = 500  # in one request

FROM_SERVER, FROM_CACHE = "Cedar", "Cache"  # the first is HTCondor's word, which scripts expect


class Wanted(Struct, frozen=True, array_like=True):
    """The worker has the first `offset` bytes, for as long as the file still has this key."""

    path: str
    name: str
    key: str
    size: int
    offset: int = 0


Receipt = dict[str, tuple[int, int]]
"""The number of files and bytes that came from the server, the cache, and each URL scheme."""
