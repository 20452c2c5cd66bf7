"""One image: its plan, its tiles, and the threads or cluster that restore them within the memory."""
