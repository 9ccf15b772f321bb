"""Errors whose message is written for the user."""


class InputError(ValueError):
    """A file, array, prompt or setting cannot be used; the message names the cause."""


class DeclinedError(InputError):
    """The model declined a request that is outside its skills."""
