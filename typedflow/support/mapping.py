"""Files mapped into memory, and advice to Linux on which of their pages to read."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterable
from io import FileIO

import numpy as np
from numpy.typing import NDArray

PAGE_BYTES = mmap.PAGESIZE

if sys.platform == "linux":
    # Python's own mappings each hold a file descriptor, and take no advice once NumPy has wrapped them.
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
    _libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    _libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    # Without this flag, which Python names from 3.13 on, a writable mapping must fit in memory.
    _NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)

    class _Mapping:
        """The base of NumPy's arrays over a mapping, which ends with the last of them."""

        def __init__(self, address: int, size: int) -> None:
            self._address, self._size, self._unmap = address, size, _libc.munmap
            self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}

        def __del__(self) -> None:
            self._unmap(self._address, self._size)

    def map_file(file: FileIO, size: int) -> NDArray[np.uint8]:
        """The bytes of a file, which may then be closed. Writes to them stay private."""
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _NORESERVE
        address = _libc.mmap(None, size, access, flags, file.fileno(), 0)
        if address == -1:
            raise RuntimeError(f"unable to mmap: {os.strerror(ctypes.get_errno())}")
        return np.asarray(_Mapping(address, size))

    def announce(addresses: Iterable[int], sizes: Iterable[int]) -> None:
        """Start reading these ranges, which begin at pages, all at once and with nothing around them."""
        advise = _libc.madvise
        for address, size in zip(addresses, sizes, strict=True):
            advise(address, size, mmap.MADV_WILLNEED)

    def announce_sweep(address: int, size: int) -> None:
        """Have a range read in large pieces, as most of it will be touched."""
        _libc.madvise(address - address % PAGE_BYTES, size + address % PAGE_BYTES, mmap.MADV_HUGEPAGE)

else:
    import torch

    def map_file(file: FileIO, size: int) -> NDArray[np.uint8]:
        return torch.from_file(str(file.name), shared=False, size=size, dtype=torch.uint8).numpy()

    def announce(addresses: Iterable[int], sizes: Iterable[int]) -> None:
        pass

    def announce_sweep(address: int, size: int) -> None:
        pass
