"""The document model, and its renderers: text, Markdown, LaTeX, HTML, JSON, CSV and plots."""
