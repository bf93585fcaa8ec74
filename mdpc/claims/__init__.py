"""Decides a spec's claims, at its current parameters or for all of their values."""
