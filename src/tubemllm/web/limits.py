"""What bounds the server's memory."""

from dataclasses import dataclass

MEGABYTE = 10**6


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 256 * MEGABYTE
    json_bytes: int = 16 * MEGABYTE
    stored_bytes: int = 1000 * MEGABYTE  # of all open images, as files and decoded
    pixels: int = 40 * 10**6  # of a frame: the page keeps several layers of this size
    requests_at_once: int = 4
    encoded_images: int = 8
    stall_seconds: float = 30  # without a byte of an upload
