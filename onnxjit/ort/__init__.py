"""onnxruntime's inference API under its own names. `install` makes its import give this."""

from onnxjit.ort import capi
from onnxjit.ort.capi.onnxruntime_pybind11_state import *
from onnxjit.ort.takeover import install

# Libraries compare this with onnxruntime's releases, so it is that of the API which is followed.
__version__ = version = get_version_string()
package_name = "onnxruntime"

del NotImplemented  # an exception, which must not hide Python's constant from `import *`
