"""Image retrieval with ArcMargin and triplet loss, in imperative mode and then in int8."""
