"""Help with writing specs: the formatter, the language server, highlighting and `%%mdp`."""
