"""A Chirp cookie names its attempt and is signed, so that a new worker needs no list of them."""


def cookie_of(key: str, secret: bytes) -> str:
    import hmac  # which most starters never need

    return f"{key}:{hmac.digest(secret, key.encode(), 'sha256').hex()}"


def key_in(cookie: bytes, secret: bytes) -> str | None:
    """None unless the cookie is genuine."""
    import hmac

    key = cookie.rpartition(b":")[0].decode(errors="replace")
    return key if hmac.compare_digest(cookie, cookie_of(key, secret).encode()) else None
