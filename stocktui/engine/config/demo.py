"""Source names that the settings refer to. The first frame imports this module, so it has no imports."""

# A source that is also its own universe.
DEMO_UNIVERSE = "demo:universe"
