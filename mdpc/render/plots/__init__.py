"""What all plots are drawn with."""
