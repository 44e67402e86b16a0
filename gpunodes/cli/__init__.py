"""Options and rendering. No decisions."""
