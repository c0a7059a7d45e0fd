"""Read parallel text, clean it and store it as token arrays."""
