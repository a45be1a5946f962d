"""The second stage of `blend`: from a reader's interest in an article to the chance that they click its link."""
