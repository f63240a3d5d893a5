"""A dict that forgets, for caches whose keys come from callers."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

MAX_ENTRIES = 256


def remember(cache: dict[Key, Item], key: Key, item: Item, most: int = MAX_ENTRIES) -> Item:
    """Stores `item`, dropping the oldest entries past the limit. Reading stays a plain look-up."""
    while len(cache) >= most:
        try:
            del cache[next(iter(cache))]
        except (KeyError, RuntimeError, StopIteration):  # another thread is at it too
            break
    cache[key] = item
    return item


def remember_if_repeated(cache: dict[Key, Item | None], key: Key, item: Item) -> Item:
    """Stores `item` only for a key that has come before.

    Sizes that come once then take no memory, and the next such plan reuses pages that are at hand.
    """
    if key in cache:
        cache[key] = item
    else:
        remember(cache, key, None)
    return item
