"""An ERNIE-style text classifier, which also takes BERT's weights."""
