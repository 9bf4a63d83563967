"""What a reader sees: plots, the offline HTML pages, and the summary in a terminal."""
