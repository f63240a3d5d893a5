import importlib
import sys

# Only the chosen command is imported, since a machine may have the peers of only one.
words = sys.argv[1:]
command = words.pop(0) if words[:1] in (["compare"], ["frames"], ["gpu"], ["scaling"]) else "cpu"
sys.exit(importlib.import_module(f"bench.{command}").main(words))
