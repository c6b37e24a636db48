"""Maximum likelihood with absorbed effects, in which each of Newton's steps is a weighted regression."""
