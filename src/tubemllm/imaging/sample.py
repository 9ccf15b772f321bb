"""The sample photograph: scikit-image's retina, by Mikael Häggström (CC0)."""

from importlib.resources import files
from pathlib import Path


def sample_photograph() -> Path:
    """The file behind `skimage.data.retina()`, which is installed with scikit-image."""
    return Path(str(files("skimage") / "data" / "retina.jpg"))
