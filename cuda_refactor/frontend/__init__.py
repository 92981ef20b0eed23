"""The only importer of libclang: finds headers, parses, and lowers cursors to the model."""
