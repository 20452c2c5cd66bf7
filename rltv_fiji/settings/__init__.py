"""Every option, once: type, default, bounds, unit and help. Imports nothing heavier than pydantic."""
