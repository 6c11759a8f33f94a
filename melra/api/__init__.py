"""What people can ask of the engine, and the documents that it answers with."""
