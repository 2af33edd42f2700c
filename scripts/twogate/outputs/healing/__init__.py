"""The healing loop's papers: dossier, pull request, article, and what each command prints."""
