"""Pure decisions. Everything here takes values: no files, clocks or sockets."""
