"""The pipeline that every fill takes, for a table, its sites, later rows and a stream."""
