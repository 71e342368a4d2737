"""What `typedflow check` and the language server share: findings, and running mypy with the plugin."""
