"""The intermediate representation: graphs of a few primitives over symbolic sizes."""
