"""Results made of lines or passages: logs, test output, diffs, HTML and prose."""
