"""The HTML page on one coefficient. `write.py` puts it together."""
