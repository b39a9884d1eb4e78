"""`classify` on slides with one label each."""
