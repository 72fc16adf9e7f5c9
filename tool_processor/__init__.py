"""The tool processor: makes tool results smaller and keeps their evidence. Private."""
