"""What pages report of our lists: blocks shown, clicks and goals, and which of those earn credit."""
