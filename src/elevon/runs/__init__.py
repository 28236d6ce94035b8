"""One run or agent: its assembly, its loop, its checkpoints and its folder."""
