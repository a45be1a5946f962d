"""A feed or a page that could not be read, which says nothing of any article."""


class Unreadable(Exception):
    """Its message completes a sentence that starts with the address."""
