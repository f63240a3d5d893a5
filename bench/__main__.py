import sys

# A machine may have the peers of only one of the two.
if sys.argv[1:2] == ["gpu"]:
    from bench import gpu

    sys.exit(gpu.main(sys.argv[2:]))
else:
    from bench import cpu

    sys.exit(cpu.main(sys.argv[1:]))
