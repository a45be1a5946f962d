"""Lists for readers whom another worker holds."""
