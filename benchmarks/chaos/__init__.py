"""`make chaos`: crash workers and brokers under traffic, and compare the outcome with an undisturbed run."""
