"""HTTP, Prometheus and the status page."""
