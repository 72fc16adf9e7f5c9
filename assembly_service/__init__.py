"""The assembly service: session logs, provider formats, the meter and window planning. Private."""
