"""What a graph alone decides, with no arithmetic."""
