"""One reader for each format of bilingual file. Each is a module with `records(file, request)`."""
