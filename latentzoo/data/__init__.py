"""Tables in: files and frames go through one reading of columns."""
