"""Telling whether a URL can be asked, and which part of it may be shown."""

from urllib.parse import urlsplit


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def origin(url: str) -> str:
    """`scheme://host:port`: the part of a URL that is safe to show."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def same_site(old: str, new: str) -> bool:
    before, after = origin(old).lower(), origin(new).lower()
    return after in (before, before.replace("http://", "https://"))
