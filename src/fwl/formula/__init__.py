"""Formula text to a spec. Nothing here touches data."""
