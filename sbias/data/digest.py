"""Content hashes of arrays."""

import hashlib

import numpy as np


def digest(*arrays: np.ndarray) -> str:
    """SHA-256 over the shapes and values of arrays whose values fit a byte."""
    sha = hashlib.sha256()
    for array in arrays:
        sha.update(repr(array.shape).encode())
        sha.update(np.ascontiguousarray(array, np.uint8).reshape(-1).data)
    return sha.hexdigest()
