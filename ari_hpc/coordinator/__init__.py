"""The head of a run: it keeps the journal, grows the tree and keeps tasks queued."""
