"""Views of a Decision: a log line, spans and metrics."""
