"""The language server, `typedflow lsp`. README.md in this folder says how it works."""
