"""The steps behind an answer: equations, arithmetic, and the textbook algorithms."""
