"""A dict that forgets, for caches whose keys come from callers."""

from __future__ import annotations

from typing import TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

MAX_ENTRIES = 256


def remember(cache: dict[Key, Item], key: Key, item: Item, most: int = MAX_ENTRIES) -> Item:
    """Stores `item`, dropping the oldest entries past the limit. Reading stays a plain look-up."""
    for old in list(cache)[: -most + 1]:
        cache.pop(old, None)
    cache[key] = item
    return item
