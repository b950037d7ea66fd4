"""The panes of the main screen: views, list and preview."""
