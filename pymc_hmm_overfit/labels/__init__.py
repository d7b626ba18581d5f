"""Undoes label switching."""
