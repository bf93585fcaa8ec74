"""mdpc's own `.npz` format: a JSON header and plain arrays, as docs/formats.md lays out."""

FORMAT, VERSION = "mdpc-model", 1
