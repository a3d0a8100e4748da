"""What viewers read, turned into frames in FLV's form. Bytes in, frames out, and no I/O."""
