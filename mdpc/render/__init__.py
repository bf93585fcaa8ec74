"""Writing results as text, JSON, CSV, HTML and plots."""
