"""Dataclasses with arrays, as compressed MessagePack. Stored field names are part of the ledger's format."""

import zlib
from typing import Any, TypeVar

import msgspec
import numpy as np

Packed = TypeVar("Packed")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, value.tobytes()]
    raise TypeError(f"cannot store {type(value).__name__}")


def _array(kind: type, value: Any) -> np.ndarray:
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)


def pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value, enc_hook=_plain), 1)


def unpack(data: bytes, kind: type[Packed]) -> Packed:
    return msgspec.msgpack.decode(zlib.decompress(data), type=kind, dec_hook=_array)
