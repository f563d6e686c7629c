"""Hash tables, made of `split_clients` blocks.

A `map` ignores letter case and needs `map_hash_*` settings, which can be given only once in the whole
server, before its first `map`. A `location` for each row takes 8 kB, and may collide with the
operator's. `split_clients` has none of these faults: it hashes the key and yields a literal string,
here the few rows that have that hash. nginx works that out once in a request, so a table can be asked
for only one key.
"""

import struct
from collections.abc import Sequence

from runner.targets.nginx.scope import Scope
from runner.targets.nginx.syntax import LONGEST_PARAMETER, quoted, to_bytes

# In the text that `bucket_of` gives, this finds the key's first row, and stops before its value.
ROW = r"^([^\n]++)(?s:.*?)\n\1\t"
_WHOLE = 10_000  # shares are given in hundredths of a percent
_ROWS_A_BUCKET = 4
_PIECE = LONGEST_PARAMETER // 2  # escaping can double it
_MASK = 0xFFFFFFFF
_MIXER = 0x5BD1E995


def can_hold(text: str) -> bool:
    return "\t" not in text and "\n" not in text


def bucket_of(key: str, rows: Sequence[tuple[str, str]], scope: Scope) -> str:
    """Add a table to the http block. Returns a parameter's text that stands for `key` and its bucket.

    `key` is a variable. It must never hold a newline, or a request could bring a row of its own. A bucket
    is a run of "\\nKEY\\tVALUE", and one that is too long for a parameter goes on in the next block.
    """
    count = next((n for n in (1, 10, 100, 1000) if len(rows) <= n * _ROWS_A_BUCKET), _WHOLE)
    share = _WHOLE // count
    width = share * _MASK // _WHOLE
    buckets = [b""] * count
    for name, value in rows:
        buckets[min(murmur2(to_bytes(name)) // width, count - 1)] += to_bytes(f"\n{name}\t{value}")

    shares = [f"{share / 100:.2f}%"] * (count - 1) + ["*"]
    scope.define(key)
    variables = [key]
    for start in range(0, max(map(len, buckets)), _PIECE):
        pieces = (bucket[start : start + _PIECE].decode(errors="surrogateescape") for bucket in buckets)
        body = "".join(f"    {part} {quoted(piece)};\n" for part, piece in zip(shares, pieces, strict=True))
        variables.append(scope.new_variable())
        scope.http.append(f"split_clients {key} {variables[-1]} {{\n{body}}}")
    return "".join(variables)


def murmur2(data: bytes) -> int:
    """MurmurHash2 with seed 0, the hash that `split_clients` is documented to use."""
    words, rest = divmod(len(data), 4)
    state = len(data)
    for word in struct.unpack_from(f"<{words}I", data):
        word = word * _MIXER & _MASK
        state = (state * _MIXER ^ (word ^ word >> 24) * _MIXER) & _MASK
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MIXER & _MASK
    state = (state ^ state >> 13) * _MIXER & _MASK
    return state ^ state >> 15
