"""Program: the small typed form that every text format lowers to, and what its parts mean."""
