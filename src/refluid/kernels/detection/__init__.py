"""The steps of object detection that depend on the step before."""
