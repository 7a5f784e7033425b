"""Write a directory that reproduces a failure on the reduced graph."""
