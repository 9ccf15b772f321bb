"""Errors whose message is written for the user."""


class InputError(ValueError):
    """A file, array, prompt or setting cannot be used; the message names the cause.

    Examples
    --------
    >>> from tubemllm import TubeMLLM
    >>> TubeMLLM.load().segment(b"")
    Traceback (most recent call last):
    tubemllm.errors.InputError: Cannot read the image: the file is empty.
    """


class DeclinedError(InputError):
    """The model declined a request that is outside its skills.

    Examples
    --------
    >>> from skimage.data import retina
    >>> from tubemllm import TubeMLLM
    >>> TubeMLLM.load().segment(retina(), "Segment the liver.")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    tubemllm.errors.DeclinedError: the model declined 'Segment the liver.'...
    """
