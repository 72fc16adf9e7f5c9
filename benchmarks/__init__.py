"""Side-by-side measurements on real Redis and MinIO. docs/performance.md has the figures and their method."""
