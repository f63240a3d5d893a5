"""Matrix products, and the microkernel that convolutions share with them."""
