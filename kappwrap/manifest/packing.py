"""gzip for the records on the cluster, which anyone who can write there may have damaged."""

import zlib

from kappwrap.manifest.reader import MAX_BYTES

_GZIP = 31  # zlib's name for that format


def gzipped(content: bytes, level: int = zlib.Z_DEFAULT_COMPRESSION) -> bytes:
    return zlib.compress(content, level, _GZIP)


def gunzipped(packed: bytes) -> bytes:
    """Raises ValueError unless it is whole, and no larger than an app may be."""
    unpacker = zlib.decompressobj(_GZIP)
    try:
        content = unpacker.decompress(packed, 2 * MAX_BYTES)
    except zlib.error as error:
        raise ValueError(error) from None
    if not unpacker.eof:
        raise ValueError("it is cut short or too large")
    return content
