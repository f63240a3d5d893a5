import onnxjit

# Without a GPU, test_simulated.py runs these in processes of their own.
collect_ignore = [] if onnxjit.backend.supports_device("CUDA") else ["on_device"]
