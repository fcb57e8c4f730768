"""What is done to a run from outside: check, start, steer, resume, cancel and open it."""
