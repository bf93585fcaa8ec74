"""An optimal policy as a short `policy` block of thresholds and small formulas."""
