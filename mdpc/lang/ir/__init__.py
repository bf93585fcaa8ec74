"""The intermediate representation (IR) that every language lowers to, and its semantics."""
