"""Finds the codes of arrays of strings, in half the time that Python takes to go through them.

It keeps the interpreter lock and asks Python's own dictionary, because a string remembers its hash.
"""

from onnxjit.codegen.cpu.simd.system import array_data, dict_item, from_python, to_python, words_at

FIRST_ITEM = tuple.__basicsize__ // 8  # in words from the start of a tuple


def find(unused: int, arguments: int, count: int) -> int:
    """A built-in method of four arguments.

    They are each column's dictionary and then its code for any other string, all in one tuple; a
    tuple of the matrix of codes and then the columns; and the numbers of rows and of columns.
    """
    given = words_at(arguments)
    tables, codes = words_at(given[0]), words_at(array_data(given[1], 0))
    rows, columns = from_python(given[2]), from_python(given[3])
    for column in range(columns):
        strings, at = words_at(array_data(given[1], 1 + column)), FIRST_ITEM + 2 * column
        places, absent = tables[at], from_python(tables[at + 1])
        for row in range(rows):
            place = dict_item(places, strings[row])
            codes[row * columns + column] = from_python(place) if place else absent
    return to_python(0)
