"""Growing trees, and walking rows down them."""
