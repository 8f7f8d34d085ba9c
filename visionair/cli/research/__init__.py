"""Commands that simulate, evaluate, train and export."""
