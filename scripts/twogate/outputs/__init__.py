"""Results as Markdown, JSON, HTML and notifications."""
