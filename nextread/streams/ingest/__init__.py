"""From the input topics to `views` and the changelog: decoding, the merge by time, and rounds."""
