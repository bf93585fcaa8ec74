"""Colours that colour-blind readers can tell apart, from Okabe and Ito. None stands alone: a line
also has its dashes, a marker its shape, and a best action its star."""

BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, YELLOW = "#56B4E9", "#CC79A7", "#F0E442"
INK, GREY, PALE_GREY, PALE_BLUE = "#1A1A1A", "#666666", "#E4E4E4", "#DCEEF9"

SERIES = (BLUE, ORANGE, GREEN, PURPLE, VERMILION, SKY, INK, YELLOW)
DASHES = ("-", "--", "-.", ":", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)), (0, (1, 3)), (0, (3, 3)))
MARKERS = "os^Dv<>P"
