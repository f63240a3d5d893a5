"""Lays out CatBoost's counters for their kernel. Costs are picoseconds.

The kernel reads a row as int32 words: its hashes, and the ordinals of the numbers that keys test.
Every test is then whether a word lies in a range.
"""

from __future__ import annotations

import numpy as np

from onnxjit.codegen.cpu.forests.cuckoo import cuckoo
from onnxjit.codegen.cpu.templates import Template
from onnxjit.codegen.cpu.templates.counters import FEW
from onnxjit.codegen.kernel import Address, Launch, table
from onnxjit.executable.target import Target
from onnxjit.ir import ordinals
from onnxjit.ir.counters import Counters, Kind, Part, weights
from onnxjit.ir.graph import Node
from onnxjit.ir.types import FLOAT32, INT32, INT64, UINT64

BLOCK_ROWS = 128


def counters_launch(node: Node, target: Target) -> Launch:
    op, (numbers, hashes) = node.op, node.inputs
    assert isinstance(op, Counters) and isinstance(hashes.shape[0], int)
    parts = [part for own in op.tables for part in own.parts]
    tested = sorted({part.column for part in parts if part.kind >= Kind.NUMBER_EXCEEDS})
    word_of_number = {column: word for word, column in enumerate(tested, hashes.shape[0])}

    def term(part: Part) -> tuple[int, int, int]:
        """A word's place in a block, and its range. That of a hash is not read."""
        if part.kind < Kind.NUMBER_EXCEEDS:
            return part.column * BLOCK_ROWS, int(part.operand), int(part.operand)
        takes_nan = part.kind == Kind.NUMBER_EXCEEDS_OR_IS_NAN
        high = np.iinfo(INT32).max if takes_nan else ordinals.infinity(FLOAT32)
        low = ordinals.at_most(np.array([part.operand]), FLOAT32).item() + 1
        return word_of_number[part.column] * BLOCK_ROWS, low, high

    headers, terms, factors, products, values = [], [], [], [], []
    for own in op.tables:
        spread, is_test = cuckoo(own.keys), [part.kind != Kind.HASH for part in own.parts]
        order = np.argsort(is_test, kind="stable")
        headers.append((is_test.count(False), len(order), spread.bits, own.rows.shape[1]))
        terms += [term(own.parts[at]) for at in order]
        factors.append(weights(len(order))[order] * spread.multiplier)
        products.append(spread.products)
        values.append(own.rows[np.append(spread.places, -1)].ravel())
    template = Template(
        BLOCK=BLOCK_ROWS,
        LANES=target.lanes,
        numbers=Address(numbers),
        width=numbers.shape[1],
        tested=table(np.array(tested, INT64)),
        tested_count=len(tested),
        hashes=Address(hashes),
        hash_count=hashes.shape[0],
        height=numbers.shape[0],
        headers=table(np.array(headers, INT64)),
        table_count=len(headers),
        terms=table(np.array(terms, INT32)),
        factors=table(np.concatenate(factors), UINT64),
        products=table(np.concatenate(products)),
        values=table(np.pad(np.concatenate(values), (0, FEW))),
        y=Address(node.output),
        pitch=node.output.shape[1],
    )
    return Launch(
        *template.instantiate("counters", "counters"),
        strategy="counters, in cuckoo tables",
        work=numbers.shape[0],
        cost=(numbers.shape[0] + 4) * (2000 * len(headers) + 1000 * node.output.shape[1]),
        grain=target.lanes,
        block=BLOCK_ROWS,
        scratch=BLOCK_ROWS * (8 + 4 * (hashes.shape[0] + len(tested))),
    )
