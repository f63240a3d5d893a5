"""Takes a block of rows through each table of counters in turn, while that table is in cache."""

from typing import Any

from onnxjit.codegen.cpu.simd import (
    advance,
    carve,
    first,
    float32,
    int32,
    int64,
    iota,
    load,
    minimum,
    ordinal,
    shift_left,
    shift_right,
    splat,
    store,
    uint64,
    where,
)

BLOCK = 128
LANES = 16
FEW = 4  # columns of a table that go as one vector


def counters(
    start: int,
    stop: int,
    scratch: Any,
    numbers: Any,
    width: int,
    tested: Any,
    tested_count: int,
    hashes: Any,
    hash_count: int,
    height: int,
    headers: Any,
    table_count: int,
    terms: Any,
    factors: Any,
    products: Any,
    values: Any,
    y: Any,
    pitch: int,
) -> int:
    """A table's header is: its terms that are hashes, all its terms, its bits and its columns."""
    keys = carve(scratch, 0, uint64(0))
    words = carve(keys, BLOCK, int32(0))
    for top in range(start, stop, BLOCK):
        rows = minimum(BLOCK, stop - top)
        x, out = advance(numbers, top * width), advance(y, top * pitch)
        for row in range(rows):
            for column in range(0, width, LANES):
                active = first(width - column, LANES)
                store(out, row * pitch + column, load(x, row * width + column, active), active)
        for row in range(0, rows, LANES):
            active = first(rows - row, LANES)
            for word in range(hash_count):
                store(words, word * BLOCK + row, load(hashes, word * height + top + row, active))
            for word in range(tested_count):
                number = load(x, (row + iota(LANES)) * width + tested[word], active)
                store(words, (hash_count + word) * BLOCK + row, ordinal(number))

        lead, slots, found, out = 0, products, values, advance(out, width)
        spare = pitch - width
        for table in range(table_count):
            header = advance(headers, 4 * table)
            tests, end, bits, columns = lead + header[0], lead + header[1], header[2], header[3]
            for row in range(0, rows, LANES):
                key = splat(uint64(0), LANES)
                for term in range(lead, tests):
                    key += uint64(int64(load(words, terms[3 * term] + row, LANES))) * factors[term]
                for term in range(tests, end):
                    value = load(words, terms[3 * term] + row, LANES)
                    holds = (value >= terms[3 * term + 1]) & (value <= terms[3 * term + 2])
                    key = where(holds, key + factors[term], key)
                store(keys, row, key)
            # One vector may spill into the columns of later tables, which overwrite it.
            spills, spare = columns <= FEW <= spare, spare - columns
            absent, rest = 1 << bits, uint64(64 - bits)
            for row in range(rows):
                product = keys[row]
                one = int64(shift_right(product, rest))
                other = int64(shift_right(shift_left(product, uint64(bits)), rest))
                slot = where(slots[other] == product, other, absent)
                slot = where(slots[one] == product, one, slot)
                if spills:
                    store(out, row * pitch, float32(load(found, slot * columns, FEW)), FEW)
                    continue
                for column in range(columns):
                    out[row * pitch + column] = float32(found[slot * columns + column])
            lead, out = end, advance(out, columns)
            slots, found = advance(slots, absent), advance(found, (absent + 1) * columns)
    return 0
