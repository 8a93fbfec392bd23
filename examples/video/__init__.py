"""Video classification with TSN, TSM and StNet."""
