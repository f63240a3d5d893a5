import sys

from onnxjit.cli import main

sys.exit(main())
