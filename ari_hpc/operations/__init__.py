"""What is done to a run or a cluster from outside: check, start, look at, administer."""
