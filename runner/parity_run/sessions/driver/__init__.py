"""Engines that are programs, which speak the protocol of docs/reference/protocol.md."""
