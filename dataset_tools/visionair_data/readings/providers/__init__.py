"""The sources that we know, and what their files leave unsaid."""
