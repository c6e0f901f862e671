"""Tables that rearrange other tables."""
