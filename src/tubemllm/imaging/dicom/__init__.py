"""Reads DICOM stills and cines. Import its modules only on need, since pydicom loads slowly."""

SIGNATURE_LENGTH = 132

# Old files have no preamble, and start with one of the first elements of group 2 or 8.
_BARE_STARTS = (b"\2\0\0\0", b"\2\0\1\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0")


def is_dicom(start: bytes) -> bool:
    """Whether a file's first `SIGNATURE_LENGTH` bytes are those of DICOM."""
    return start[128:132] == b"DICM" or (start.startswith(_BARE_STARTS) and any(start[4:8]))
