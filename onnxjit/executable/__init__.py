"""What the compiler gives and the runtime runs.

It is plain data: records, arrays and bytes. Nothing in it is a closure or holds an address, so
another process can run it without the compiler.
"""
