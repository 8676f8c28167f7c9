"""Whether a file that was copied from a member's disk is a whole database, by the headers that bbolt keeps."""

import struct

_MAGIC = 0xED0CDAED
_PAGE_HEADER = 16
# Magic, version, page size, flags, the root bucket, the free list, the page count, the transaction, the checksum.
_META = struct.Struct("<IIII16sQQQQ")
_PAGE_SIZES = (4096, 16384, 65536)


def is_whole(head: bytes, size: int) -> bool:
    """Whether a file of `size` bytes that begins with `head` has all its pages, by its newest sound header."""
    sound = {}
    for start in (_PAGE_HEADER, *(page + _PAGE_HEADER for page in _PAGE_SIZES)):
        meta = head[start : start + _META.size]
        if len(meta) == _META.size:
            magic, _, page_size, _, _, _, pages, transaction, checksum = _META.unpack(meta)
            if magic == _MAGIC and checksum == _fnv(meta[:-8]):
                sound[transaction] = pages * page_size
    return bool(sound) and sound[max(sound)] <= size


def _fnv(data: bytes) -> int:
    digest = 0xCBF29CE484222325
    for byte in data:
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest
