"""Numbers, diagnostics and the kernel decorator: what every other package stands on."""
