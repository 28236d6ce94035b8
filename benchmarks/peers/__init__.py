"""The libraries that Elevon is compared with, and the means to run each of them alone on given cores."""
