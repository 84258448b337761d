"""A record and a stitched temperature map for each cut billet."""
