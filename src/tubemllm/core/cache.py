"""The cache behind every request: the latest results of each step, kept with their owner."""

import hashlib
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])


class Cache:
    """Keeps the results used last. Threads may share it: at worst, two do the same work."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get(self, arguments: tuple, compute: Callable[[], Result], capacity: int) -> Result:
        """Return what is kept for `arguments`, or compute it. Arrays count by their content."""
        key = tuple(map(_key, arguments))
        result = self._results.pop(key, None)
        self._results[key] = result = compute() if result is None else result
        for oldest in list(self._results)[:-capacity]:
            self._results.pop(oldest, None)
        return result


def cached(capacity: int) -> Callable[[Method], Method]:
    """Keep a method's last results on its object. Its arguments must be positional."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def lookup(self: object, *arguments: Any) -> Any:
            cache = vars(self).setdefault(f"_cache_of_{method.__name__}", Cache())
            return cache.get(arguments, lambda: method(self, *arguments), capacity)

        return cast(Method, lookup)

    return decorate


def _key(argument: Any) -> Hashable:
    if not isinstance(argument, np.ndarray):
        return argument
    content = np.packbits(argument) if argument.dtype == bool else np.ascontiguousarray(argument)
    return argument.shape, hashlib.sha256(content.data).digest()
