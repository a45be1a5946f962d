"""What the commands do to a deployment from outside: feed it, tail it, back it up, erase readers, withdraw articles."""
