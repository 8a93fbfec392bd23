"""What both dialects offer under the same name, and that is no part of building a program."""
