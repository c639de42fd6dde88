"""The binding of libgpuc-runtime."""
