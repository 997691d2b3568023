"""Results in, pictures out. Nothing here touches pyplot or Matplotlib's global settings."""
