"""What is kept of each reader: sessions, consent, and the events seen already."""
