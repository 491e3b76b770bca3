"""The built-in operations, as graphs and as planners. Nothing here touches a device."""
