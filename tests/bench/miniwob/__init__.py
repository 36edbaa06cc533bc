"""Scripts for the tasks of MiniWoB++, which use only what an agent has: commands and pictures."""
