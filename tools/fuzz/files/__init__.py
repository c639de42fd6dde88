"""Damaged sources, manifests and arrays, which must be read or refused, and never crash a tool."""
