"""Finds a secret value in any of the usual encodings."""

import base64
from collections.abc import Iterable, Iterator

from cryptography.hazmat.primitives.asymmetric import ec

from harness import process

PIECE = 16  # bytes of a value that are enough to know it by
SCALAR = 32


def _in_base64(piece: bytes) -> Iterator[bytes]:
    """Wherever the piece begins in a longer text, one of these is in that text's encoding."""
    for skipped in range(3):
        whole = piece[skipped:]
        whole = whole[:len(whole) // 3 * 3]
        yield from (base64.b64encode(whole), base64.urlsafe_b64encode(whole))


def needles(value: bytes) -> set[bytes]:
    """Each half is sought where the other may be spoilt: an allocator overwrites the start of what
    is freed, and PEM breaks its lines."""
    head, tail = value[-2 * PIECE:-PIECE], value[-PIECE:]
    return {tail, head[::-1],  # a big number is stored backwards
            tail.hex().encode(), tail.hex().upper().encode(),
            b"%" + tail.hex("%").encode(), b"%" + tail.hex("%").upper().encode(),
            tail.decode("latin-1").encode("utf-16-le")[:-1], *_in_base64(head), *_in_base64(tail)}


def find(values: dict[str, bytes], haystacks: Iterable[bytes]) -> dict[str, bool]:
    """Whether each value is in any of them."""
    missing = {name: needles(value) for name, value in values.items()}
    for haystack in haystacks:
        missing = {name: forms for name, forms in missing.items()
                   if not any(form in haystack for form in forms)}
        if not missing:
            break
    return {name: name not in missing for name in values}


def private_keys(pid: int, public: dict[str, ec.EllipticCurvePublicKey]) -> dict[str, bytes]:
    """The private halves of these P-256 keys, from the memory of a process that holds them.

    Any aligned 32 bytes that look random are tried as the number, as OpenSSL stores one.
    """
    wanted = {key.public_numbers(): name for name, key in public.items()}
    found = {}
    for chunk in process.memory(pid):
        for at in range(0, len(chunk) - SCALAR, 16):
            candidate = chunk[at:at + SCALAR]
            if candidate.count(0) > 4 or candidate.isascii() or len(set(candidate)) < 22:
                continue
            try:
                key = ec.derive_private_key(int.from_bytes(candidate, "little"), ec.SECP256R1())
            except ValueError:
                continue
            if name := wanted.get(key.public_key().public_numbers()):
                found[name] = candidate[::-1]
                if len(found) == len(public):
                    return found
    raise RuntimeError(f"cannot find {', '.join(public.keys() - found.keys())} to search for")
