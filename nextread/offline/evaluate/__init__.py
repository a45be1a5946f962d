"""The periods protocol: warm up on 80% of a log, choose settings on the next 10%, and report on the last."""
