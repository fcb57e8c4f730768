"""The rules of the search. Events in, decisions out, and no I/O."""
