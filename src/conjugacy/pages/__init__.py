"""What every report is made of: blocks, panels and one style. There are no statistics here."""
