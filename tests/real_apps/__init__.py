"""Counts the questions that hb asks on real web applications. See scripts/real-apps."""
