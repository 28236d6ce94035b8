"""The config: its dataclasses, their validation, and the presets."""
