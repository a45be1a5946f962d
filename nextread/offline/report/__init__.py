"""What `replay` and `evaluate` both measure beyond the headline figures, and the HTML page that shows it."""
