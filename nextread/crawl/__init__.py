"""A site's feeds and pages, read into records for the catalogue."""
