"""Convolutions: direct, depthwise, fused separable and by Winograd's method."""
