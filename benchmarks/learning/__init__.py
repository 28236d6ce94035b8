"""What Elevon learns, and from how many steps."""
