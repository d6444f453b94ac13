"""Without a reference, configurations vouch for each other. docs/drop_in.md gives the rules."""
