"""The tokens that frame a turn, and those that tell the generation expert what to draw."""

import numpy as np

START, END = "<start>", "<end>"
FIRST_TOKENS = (START, END, "<picture>", "</picture>")  # the same ids in every model
PICTURE_MARKERS = np.array([2, 3], np.int64)
WHICH_MODALITY = "<modality?>"  # put to the model with a thumbnail


def instruction(modality: str, drawing: str, style: str | None = None) -> list[str]:
    """Return what the generation expert is told. A style names a dataset's way of labelling."""
    return [f"<{modality}>", f"<draw:{drawing}>", f"<style:{style or 'any'}>"]
