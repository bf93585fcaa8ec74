"""Models, policies and tables to and from arrays and files."""
