"""The sandbox "commandrun" for Inspect AI, which finds it through an entry point."""
