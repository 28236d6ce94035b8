"""What Elevon costs in time, memory and disk. These need an idle machine."""
