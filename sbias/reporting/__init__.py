"""Results, statistics, figures and the report page."""
