"""TfIdfVectorizer. Tokens become numbers, and n-grams are found by walking a trie of those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import ModelError, UnsupportedError
from onnxjit.frontend.ops.ml.lookups import places
from onnxjit.frontend.ops.ml.preprocessing import as_table
from onnxjit.frontend.ops.tensors.scattering import scatter
from onnxjit.frontend.ops.tensors.shapes import concat, strided
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor, combine
from onnxjit.ir.expr import Expr, apply, index, where
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import FLOAT32, INT64, STRING, Array
from onnxjit.support import limits


@operator("TfIdfVectorizer", since=9)
def count_ngrams(
    x: Tensor,
    *,
    mode: str,
    ngram_counts: list[int],
    ngram_indexes: list[int],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    weights: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    tracer, columns = x.tracer, np.array(ngram_indexes, INT64)
    pool = np.array(attributes.get("pool_strings", ()), STRING)
    pool = pool if pool.size else np.array(attributes.get("pool_int64s", ()), INT64)
    vocabulary, codes = np.unique(pool, return_inverse=True)
    parts = np.split(codes, ngram_counts[1:])
    if any(len(part) % n for n, part in enumerate(parts, 1)):
        raise ModelError("its ngram_counts do not divide its pool into whole n-grams.")
    grams = [part.reshape(-1, n) for n, part in enumerate(parts, 1)]
    if (
        not 0 < sum(map(len, grams)) == len(columns)
        or columns.min() < 0
        or len(weights) not in (0, len(columns))
    ):
        raise ModelError("it needs an index from 0, and a weight or none, for each n-gram.")

    tokens, width = (
        places(as_table(x if x.dtype == STRING else x.cast(INT64)), vocabulary),
        int(columns.max()) + 1,
    )
    limits.check_table(width, "an output")
    if max_skip_count > limits.SKIPS:
        raise UnsupportedError(f"its max_skip_count is past the limit of {limits.SKIPS}.")
    rows, hits = tokens.shape[0], []
    own_columns = np.split(columns, np.cumsum(list(map(len, grams))))
    for gap in range(1, max_skip_count + 2):
        for n, (found, numbers, count) in enumerate(
            _walk(tokens, len(vocabulary), grams[:max_gram_length], gap), 1
        ):
            if n >= min_gram_length and (n > 1 or gap == 1):
                table = np.full(count + 1, width)  # a spare column takes what is no n-gram
                table[numbers] = own_columns[n - 1]
                hits.append(found.map(tracer.constant(table).__getitem__))

    counts = tracer.constant(0, FLOAT32).expand((rows, width + 1))
    if hits:
        every = concat(*hits, axis=1)
        cells = tracer.build(every.shape, lambda row, k: every[row, k] + row * (width + 1))
        counts = scatter(counts, 2, cells, tracer.constant(1, FLOAT32).expand(cells.shape), "add")
    y = strided(counts, {1: (0, 1, width)})
    y = combine("min", y, 1) if mode == "IDF" else y
    if weights and mode != "TF":
        factors = np.ones(width)
        factors[columns] = weights
        y *= factors
    return y.reshape(width) if x.rank == 1 else y


def _walk(
    tokens: Tensor, absent: int, grams: list[Array], gap: int
) -> Iterator[tuple[Tensor, Array, int]]:
    """For each length, numbers the prefixes that the pool has, with one more for any other.

    It gives the prefix that starts at each token, the n-grams of that length, and the count.
    """
    found, prefixes, length = tokens, [gram[:, 0] for gram in grams], tokens.shape[1]
    yield found, prefixes[0], absent
    for n in range(1, len(grams)):
        keys = [prefixes[m] * (absent + 1) + grams[m][:, n] for m in range(n, len(grams))]
        known = np.unique(np.concatenate(keys))
        prefixes[n:] = [np.searchsorted(known, own) for own in keys]

        def key(row: Size, k: Size, shorter: Tensor = found, ahead: int = n * gap) -> Expr:
            following = tokens[row, apply("min", index(k + ahead), length - 1)]
            return shorter[row, k] * (absent + 1) + where(
                index(k + ahead) < length, following, absent
            )

        found = places(tokens.tracer.build(tokens.shape, key), known)
        yield found, prefixes[n], len(known)
