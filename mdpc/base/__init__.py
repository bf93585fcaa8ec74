"""Numbers, diagnostics, limits, files and processes: what every other package stands on."""
