"""The layers of neural networks, in floats and quantised."""
