"""What the commands do to a deployment from outside: feed it, tail it, erase readers and withdraw articles."""
