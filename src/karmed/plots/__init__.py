"""Results in, pictures out. Nothing here changes Matplotlib's settings."""
