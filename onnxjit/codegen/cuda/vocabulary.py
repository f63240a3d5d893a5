"""What GPU kernels call: machine instructions, or under the simulator their meanings in NumPy."""

from math import inf as inf
from math import nan as nan

from onnxjit.codegen.cuda.library import SIMULATED

if SIMULATED:
    from onnxjit.codegen.cuda.simulated import *
else:
    from onnxjit.codegen.cuda.intrinsics import *
