"""What both services need. Private: only `agent_context` is for users to import."""
