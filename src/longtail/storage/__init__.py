"""Atomic writes, manifests, stored schemas and cache keys."""
