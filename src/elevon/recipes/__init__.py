"""From what the user gave to a finished config: the presets, their sizing, and the plan."""
