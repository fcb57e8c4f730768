"""The live loop of a run: it grows the tree, takes in results and keeps tasks queued."""
