"""Graph algorithms on a model: SCCs, end components and reachability, with no arithmetic."""
