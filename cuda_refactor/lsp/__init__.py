"""The language server: the only layer that knows LSP. Analysis runs in a child process, see `worker`."""
