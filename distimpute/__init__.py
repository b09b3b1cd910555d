"""Fill the missing node attributes of a graph."""
