"""Model and checkpoint files. docs/file-format.md describes them.

Records (`trees`, `leaves`, `posteriors`, `runs`, `estimators`, `checkpoints`) turn objects into
plain data and back, `encoding` turns plain data into JSON and arrays, and `files` stores those.
"""
