"""What results say, as data for front ends: outcomes, comparisons, statistics and scalings."""
