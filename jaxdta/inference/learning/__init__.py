"""The rates of learning, and predictions under them."""
