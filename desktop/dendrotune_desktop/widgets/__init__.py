"""Small widgets that panels and pages share."""
