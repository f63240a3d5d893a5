"""Finds the codes of an array of strings, in half the time that Python takes to go through it.

This module is compiled like a kernel. It keeps the interpreter lock and asks Python's own
dictionary, because a string remembers its hash.
"""

from onnxjit.codegen.cpu.simd.system import array_data, dict_item, from_python, to_python, words_at


def find(absent: int, arguments: int, count: int) -> int:
    """A built-in method of `absent`. It takes the dictionary, (strings, codes), and their size."""
    given, default = words_at(arguments), from_python(absent)
    strings, codes = words_at(array_data(given[1], 0)), words_at(array_data(given[1], 1))
    for at in range(from_python(given[2])):
        place = dict_item(given[0], strings[at])
        codes[at] = from_python(place) if place else default
    return to_python(0)
