"""Unified diffs out and in, and atomic application."""
